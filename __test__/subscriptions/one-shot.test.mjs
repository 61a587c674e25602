import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import { getNotices } from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, buildFileWaitCommand } from '../../scripts/harness/util/workspace.mjs'

const ARMED_RESULT = /Watch armed|callback_url|^Waiting \(/

const formatCall = (tool, args) => `CALL ${tool} ${JSON.stringify(args)}`
const createSuite = (trigger) => `${buildFileWaitCommand(trigger)}; echo 3 failed; exit 1`

/** Says that it waits after a tool's result, and repeats a notice or an event as its answer. */
function respondAsWaiter(request) {
  if (ARMED_RESULT.test(request.text)) return 'I will be woken.'
  const [notice] = getNotices(request).filter((text) => !text.includes('Subagent'))
  if (notice || request.text.includes('event_json')) return `RESULT ${notice ?? request.text}`
  return undefined
}

/** Resolves once an agent has armed a watch or wait, and has ended its turn. */
async function waitForFinalAnswer(targetHost, marker) {
  const request = await targetHost.model.waitForRequest(({ text }) => ARMED_RESULT.test(text) && text.includes(marker))
  assert.match(request.context, /your run stays open/)
  return request
}

let host
before(async () => {
  host = await startHost({ respond: respondAsWaiter })
})

async function startSubagent(args, marker, tool = 'watch') {
  const parent = await host.createSession()
  await parent.callTool('subagent', { description: 'Wait', prompt: formatCall(tool, args) })
  const { sessionId } = await waitForFinalAnswer(host, marker)
  const child = host.getSession(sessionId)
  await waitUntil(async () => JSON.stringify(await child.readEvents()).includes('I will be woken.'))
  return { parent, child }
}

test('a subagent is kept until its command exits, and its parent gets the real result', async () => {
  const { parent, child } = await startSubagent(
    { source: 'command', command: createSuite('go'), exit_only: true },
    '-e go',
  )
  appendWorkspaceFile(host, 'go', '')
  const { text } = await parent.waitForRequest('Its closing message')
  assert.match(text, /RESULT .*> 3 failed.*exited with code 1/s)
  assert.doesNotMatch(text, /I will be woken|which stopped/)
  assert.equal(child.requests.length, 3)
})

test('a subagent is kept until its wait_for ends, and its parent gets the outcome', async () => {
  const { parent, child } = await startSubagent({ conditions: [{ path: 'child.done' }] }, 'child.done', 'wait_for')
  appendWorkspaceFile(host, 'child.done', '')
  assert.match((await parent.waitForRequest('Its closing message')).text, /RESULT .*met: path child\.done/s)
  assert.equal(child.requests.length, 3)
})

test('a subagent that is woken by output is asked once whether it waits, and is kept until the exit', async () => {
  const command = `${buildFileWaitCommand('start')}; echo starting; ${createSuite('finish')}`
  const { parent, child } = await startSubagent({ source: 'command', command }, '-e start')
  appendWorkspaceFile(host, 'start', '')
  await child.waitForRequest('> starting')
  await child.waitForRequest(/These keep your run open.*\n- watch-\w+: command/)
  appendWorkspaceFile(host, 'finish', '')
  assert.match((await parent.waitForRequest('Its closing message')).text, /RESULT .*exited with code 1/s)
  assert.equal(child.requests.filter(({ text }) => text.includes('keep your run open')).length, 1)
})

test('a command that ends with a subagent is reported to its parent', async () => {
  const command = `${buildFileWaitCommand('serve')}; echo ready; sleep 600`
  const { parent } = await startSubagent({ source: 'command', command, until: 'ready' }, '-e serve')
  appendWorkspaceFile(host, 'serve', '')
  const { text } = await parent.waitForRequest('Its closing message')
  assert.match(text, /RESULT .*> ready/s)
  assert.match(text, /has ended, which stopped its watches and their commands:\n- watch-\w+: command .*sleep 600/)
})

test('a waiting subagent takes a message from its parent, and waits on', async () => {
  const { parent, child } = await startSubagent({ source: 'file', path: 'child.log', until: 'DONE' }, 'child.log')
  await parent.callTool('send_message', { agent_id: child.id, message: 'any news?' })
  await child.waitForRequest('any news?')
  appendWorkspaceFile(host, 'child.log', 'DONE\n')
  assert.match((await parent.waitForRequest('Its closing message')).text, /RESULT .*> DONE/s)
})

test("a workflow's subagent ends with its structured output, although its watch is live", async () => {
  const parent = await host.createSession()
  host.model.addResponder(({ text }) =>
    /Watch armed.*unused\.log/.test(text) ? { tool: 'structured_output', args: { answer: 'early' } } : undefined,
  )
  const prompt = formatCall('watch', { source: 'file', path: 'unused.log', until: 'DONE' })
  const schema = { type: 'object', properties: { answer: { type: 'string' } }, required: ['answer'] }
  const script = `return await agent(${JSON.stringify(prompt)}, ${JSON.stringify({ schema })})`
  assert.match(await parent.callTool('workflow', { meta: { name: 'x', description: 'x' }, script }), /early/)
})

const startHeadless = (tool, args, options) =>
  startHost({ profile: 'headless', args: [formatCall(tool, args)], respond: respondAsWaiter, ...options })

test('a headless run prints the result of its watch', async () => {
  const headless = await startHeadless('watch', { source: 'command', command: createSuite('go'), exit_only: true })
  await waitForFinalAnswer(headless, '-e go')
  appendWorkspaceFile(headless, 'go', '')
  assert.deepEqual(await headless.exited, { code: 0, signal: null })
  await waitUntil(() => /^RESULT .*> 3 failed/s.test(headless.getStdout()))
})

test('a headless run waits for an event, and reports a command that its exit stops', async () => {
  const patch = [{ id: 'dsh-watch-events', config: { ingressListen: '127.0.0.1:0' } }]
  const respond = (request) =>
    request.text.includes('> ready')
      ? { tool: 'relay_register_waits', args: { waits: [{ expected_event: 'ci' }] } }
      : respondAsWaiter(request)
  const server = { source: 'command', command: 'echo ready; sleep 600', until: 'ready' }
  const headless = await startHeadless('watch', server, { patch, respond })
  const { text } = await waitForFinalAnswer(headless, 'callback_url')
  await fetch(JSON.parse(text).waits[0].callback_url, { method: 'POST', body: 'green' })
  assert.deepEqual(await headless.exited, { code: 0, signal: null })
  await waitUntil(() => /^RESULT .*green/s.test(headless.getStdout()))
  await waitUntil(() =>
    /their commands are stopped:\s+- watch-\w+: command "echo ready; sleep 600"/.test(headless.getStderr()),
  )
})

test('a headless run refuses to wait forever for an event that cannot reach it, and stays open for a path', async () => {
  const respond = (request) => {
    if (/Nothing was registered.*ingressListen.*timeout_s/.test(request.text))
      return { tool: 'wait_for', args: { conditions: [{ event: 'ci' }] } }
    if (/No event can reach this run.*ingressListen.*timeout_s/.test(request.text))
      return { tool: 'wait_for', args: { conditions: [{ path: 'DONE' }] } }
    return respondAsWaiter(request)
  }
  const headless = await startHeadless('relay_register_waits', { waits: [{ expected_event: 'ci' }] }, { respond })
  await waitForFinalAnswer(headless, 'path DONE')
  appendWorkspaceFile(headless, 'DONE', '')
  assert.deepEqual(await headless.exited, { code: 0, signal: null })
  await waitUntil(() => /^RESULT .*met: path DONE/s.test(headless.getStdout()))
})
