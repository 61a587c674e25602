import assert from 'node:assert/strict'
import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import {
  getLoggedNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startWait } from '../../scripts/harness/clients/waits.mjs'
import { startDaemon } from '../../scripts/harness/host/daemon.mjs'
import { FULL_ACCESS_ENV } from '../../scripts/harness/host/environment.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { EventPoster, openEventRequest } from '../../scripts/harness/scenarios/event-poster.mjs'
import { parseEventNumbers } from '../../scripts/harness/scenarios/event-rounds.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'
import { BOOT_TIMEOUT_MS } from '../../scripts/harness/util/time.mjs'
import { appendWorkspaceFile, readWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const REASON = `it's "$(touch pwned)" \`x\` 100%\n升级插件`
const TOKEN = 'restart-test-token'
const O_CLOEXEC = 0o2000000

const createRestartRow = (config) => ({ id: 'dsh-watch-restart', config: { graceMs: 100, ...config } })
const requestRestart = (session, args) =>
  session.sendPrompt(`CALL dsh_restart ${JSON.stringify({ reason: 'x', ...args })}`)
const waitForContinuation = (session) => session.waitForRequest('RESTART-CONTINUE', { timeout: BOOT_TIMEOUT_MS })
const readContinuations = async (session) =>
  getLoggedNotices(await session.readEvents()).filter((text) => text.startsWith('RESTART-CONTINUE'))

/** The sockets, other than the standard streams, that a child of `pid` would inherit. */
function listInheritableSockets(pid) {
  return readdirSync(`/proc/${pid}/fd`).filter((descriptor) => {
    try {
      const [, flags] = /^flags:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/fdinfo/${descriptor}`, 'utf8'))
      const isSocket = readlinkSync(`/proc/${pid}/fd/${descriptor}`).startsWith('socket:')
      return descriptor > 2 && isSocket && !(Number.parseInt(flags, 8) & O_CLOEXEC)
    } catch (error) {
      if (error.code !== 'ENOENT') throw error
      return false
    }
  })
}

/**
 * Posts to `ingressListen` through a restart, with one request that is in flight until the web server's route refuses
 * events. Returns a function that checks the result.
 */
async function startPostingEvents(host) {
  const session = await host.createSession()
  const waits = [{ expected_event: 'tick', repeat: true }]
  const { origin } = new URL(
    JSON.parse(await session.callTool('relay_register_waits', { waits })).waits[0].callback_url,
  )
  const posters = [false, true].map(
    (keepAlive) => new EventPoster(keepAlive ? 'reused' : 'new', origin, TOKEN, { keepAlive, intervalMs: 50 }),
  )
  const { outgoing, status } = openEventRequest(origin, TOKEN)
  outgoing.write('{"type":"tick","number":"slow"')
  async function fetchWebRejection() {
    // The ingress ends an upload that is slower than this.
    outgoing.write(' '.repeat(4096))
    const response = await fetch(`${host.client.origin}/api/relay/events`, { method: 'POST' })
    return response.status === 503 && response
  }
  const webRejection = waitUntil(fetchWebRejection, { timeout: BOOT_TIMEOUT_MS, interval: 100 }).finally(() =>
    outgoing.end('}'),
  )

  return async function verifyEvents() {
    await Promise.all(posters.map((poster) => poster.stop()))
    assert.equal((await webRejection).headers.get('retry-after'), '5')
    assert.deepEqual([await status, posters.flatMap(({ refusals }) => refusals)], [200, []])
    // The prompt also brings the events that are waiting for wake credit.
    await session.callTool('job_list')
    const notices = getLoggedNotices(await session.readEvents())
    const expected = ['slow', ...posters.flatMap(({ accepted }) => accepted)]
    assert.deepEqual(notices.flatMap(parseEventNumbers).toSorted(), expected.toSorted())
    assert.doesNotMatch(notices.join(), /LISTENING GAP/)
    assert.deepEqual(listInheritableSockets(host.pid), [])
  }
}

test('the host restarts with the same pid and loses no post, and only the affected sessions get a continuation', async () => {
  const env = { 'a.b': 'odd name', SECRET_TOKEN: 'hunter2' }
  const plugins = [getPluginUrl('needs-schedule'), getPluginUrl('slow-step')]
  const patch = [
    createRestartRow(),
    { id: 'webserver', config: { host: '127.0.0.1', port: await findFreePort() } },
    { id: 'dsh-watch-events', config: { ingressToken: TOKEN, ingressListen: '127.0.0.1:0' } },
  ]
  const host = await startHost({ profile: 'web', patch, env, plugins })
  const approvalPrompts = []
  await host.client.handleApprovals(async (request) => {
    approvalPrompts.push(request.reason)
    await caller.sendPrompt('only afterwards')
    return 'allowed-once'
  })
  const compacting = await host.createSession()
  await compacting.sendPrompt('STALL in a hook')
  await waitUntil(() => readWorkspaceFile(host, 'stalled'))
  const [caller, busy, watching, extra, idle] = await Promise.all([1, 2, 3, 4, 5].map(() => host.createSession()))
  await startWatch(watching, { source: 'file', path: 'app.log' })
  await startWait(watching, { conditions: [{ path: 'awaited' }] })
  for (const session of [extra, idle]) await session.callTool('job_list')
  await busy.sendPrompt(`CALL bash ${JSON.stringify({ description: 'Wait', command: 'touch started; sleep 600' })}`)
  await waitUntil(() => existsSync(join(host.workspace, 'started')))
  await busy.sendPrompt('first in the queue')
  await busy.sendPrompt('second in the queue')

  const dryRun = await caller.callTool('dsh_restart', { reason: REASON, dry_run: true })
  assert.match(dryRun, /"mode": "exec".*The wake script:/s)
  assert.ok(dryRun.includes(host.client.origin) && !dryRun.includes('hunter2'))
  assert.deepEqual([approvalPrompts, existsSync(join(host.home, 'tmp', 'dsh-restart-decisions.log'))], [[], false])

  const initialRequestCounts = [watching, idle].map(({ requests }) => requests.length)
  const verifyEvents = await startPostingEvents(host)
  await requestRestart(caller, { reason: REASON, session_id: extra.id })
  const request = await waitForContinuation(caller)
  await verifyEvents()
  assert.match(approvalPrompts[0], new RegExp(`interrupted: .*${busy.id}.*Lost: job bash-.*sleep 600.*升级插件`, 's'))
  assert.doesNotMatch(approvalPrompts[0], /awaited/)
  const first = `host is UP. pid=${host.pid} | Please continue your work. DECISION RECORD: ${REASON}`
  assert.ok((await readContinuations(caller))[0].replace(/^RESTART-CONTINUE \[boot=\w{8}\] /, '').startsWith(first))
  assert.match(request.text, /The trial boot passed.*Rows that failed to load: office-to-pdf/s)

  const resumed = await waitForContinuation(busy)
  assert.match(resumed.text, /Lost in the restart: job bash-.*\nThe outcome of your last call to bash is unknown/)
  assert.doesNotMatch(resumed.text, /in the queue/)
  await busy.waitForRequest('second in the queue')
  assert.match(busy.requests.at(-2).text, /first in the queue/)
  await waitForContinuation(extra)
  await waitForContinuation(compacting)
  await compacting.waitForRequest('STALL in a hook')
  assert.ok((await caller.waitForRequest('only afterwards')).at > request.at)

  assert.deepEqual(
    [watching, idle].map(({ requests }) => requests.length),
    initialRequestCounts,
  )
  appendWorkspaceFile(host, 'app.log', 'after\n')
  assert.deepEqual(parseNoticeLines(await waitForNotice(watching)), ['after'])
  const counts = await Promise.all([caller, busy, extra, watching, idle].map(readContinuations))
  assert.deepEqual(
    counts.map(({ length }) => length),
    [1, 1, 1, 0, 0],
  )
  assert.ok(readFileSync(`/proc/${host.pid}/environ`, 'utf8').split('\0').includes('a.b=odd name'))
  assert.match(readFileSync(join(host.home, 'tmp', 'dsh-restart-decisions.log'), 'utf8'), /queued: first in the queue/)
  assert.deepEqual(
    readdirSync(join(host.home, 'tmp')).filter((name) => /generated|trial/.test(name)),
    [],
  )
  assert.equal(readWorkspaceFile(host, 'pwned'), '')
  assert.deepEqual(await host.stop(), { code: 0, signal: null })
})

test('a rejected approval, a broken patch file and a plugin that throws all leave the old host serving', async () => {
  const patch = [{ id: 'hmr', disabled: true }]
  const host = await startHost({ profile: 'web', patch })
  const approvalResponses = ['rejected', 'allowed-once', 'allowed-once']
  await host.client.handleApprovals(() => approvalResponses.shift())
  const session = await host.createSession()
  const attemptRestart = () => session.callTool('dsh_restart', { reason: 'x' }, { timeout: BOOT_TIMEOUT_MS })
  assert.match(await attemptRestart(), /^The host was NOT restarted\. The user rejected it\..*stop and ask/)

  writeFileSync(join(host.profileDirectory, 'cordis.patch.yml'), '- id: [unclosed')
  assert.match(
    await attemptRestart(),
    /^The host was NOT restarted\..*exited during startup.*\n> .*cordis\.patch\.yml/s,
  )

  const plugin = join(host.profileDirectory, 'throws.mjs')
  writeFileSync(plugin, "export function apply() { throw new Error('the reason why') }")
  patch.push({ insert: [{ id: 'throws', name: plugin }] })
  host.writeConfig()
  assert.match(await attemptRestart(), /failed to load: throws\..*\n> .*the reason why/s)
  assert.match(await session.callTool('dsh_restart', { reason: ' ' }), /^Error: `reason` must be/)
  assert.match(await session.callTool('dsh_restart', { reason: 'x', session_id: 'no-such' }), /^Error: `session_id`/)
  assert.deepEqual([host.listProcesses(), host.getStdout().match(/dsh web: http/g).length], [[], 1])
  await host.stop()
})

test('/restart in detached mode keeps the port, reports the gap and re-arms a goal', async () => {
  const host = await startHost({ profile: 'web', patch: [createRestartRow({ mode: 'detached' })] })
  const [session, working] = [await host.createSession(), await host.createSession()]
  const executeCommand = (targetSession, line) => host.client.executeCommand(targetSession.id, line)
  await session.callTool('relay_register_waits', { waits: [{ expected_event: 'ci' }] })
  // The harness closes its model when the process that it started exits.
  host.model.close = () => {}
  host.model.addResponder(({ sessionId, text }) =>
    sessionId === working.id && !text.includes('RESTART-CONTINUE') ? new Promise(() => {}) : undefined,
  )
  await executeCommand(working, '/goal finish the report')
  await working.waitForRequest('finish the report')
  assert.equal((await executeCommand(session, '/restart by hand')).kind, 'success')
  assert.deepEqual(await host.exited, { code: 0, signal: null })

  const { text } = await waitForContinuation(session)
  assert.match(text, /LISTENING GAP.*\n- From \S+ to \S+ The host was restarting\.\nWaits: "ci"/)
  const [, pid] = /pid=(\d+) .*RECORD: by hand/.exec(text)
  assert.notEqual(Number(pid), host.pid)
  await waitForContinuation(working)
  await working.waitForRequest('finish the report')
  await host.client.sendPrompt(session.id, 'same port, same cookie')
  await session.waitForRequest('same port')
  process.kill(Number(pid), 'SIGTERM')
  await waitUntil(() => host.listProcesses().length === 0)
  Object.getPrototypeOf(host.model).close.call(host.model)
})

test('a daemon needs allowUnattended, and one that always restarts is stopped by the guard', async () => {
  const respondWithRestart = ({ text }) =>
    text.includes('NOT restarted') ? text : { tool: 'dsh_restart', args: { reason: 'x' } }
  const options = { env: FULL_ACCESS_ENV, respond: respondWithRestart }
  const denied = await startDaemon({ brief: 'Restart.' }, options)
  await denied.session.waitForRequest('`allowUnattended: true`')
  await denied.host.stop()

  const patch = [createRestartRow({ allowUnattended: true, maxRestarts: 2 })]
  const { host, session } = await startDaemon({ brief: 'Restart.' }, { ...options, patch })
  await session.waitForRequest('restarted 2 times in 600 s', { timeout: 120_000 })
  assert.deepEqual(host.getStdout().match(/up — session \S+/g), Array(3).fill(`up — session ${session.id}`))
  await host.stop()
  assert.equal((await readContinuations(session)).length, 2)
})

test('Ctrl-C during the shutdown cancels the restart; mode exit leaves the restart to a supervisor', async () => {
  const respond = ({ text }) => (text.includes('Restart.') ? { tool: 'dsh_restart', args: { reason: 'x' } } : undefined)
  const patch = [createRestartRow({ allowUnattended: true })]
  const { host } = await startDaemon({ brief: 'Restart.' }, { respond, patch, plugins: [getPluginUrl('slow-exit')] })
  await waitUntil(() => readWorkspaceFile(host, 'stopping'), { timeout: BOOT_TIMEOUT_MS })
  assert.deepEqual(await host.kill('SIGINT'), { code: 130, signal: null })
  assert.deepEqual(host.listProcesses(), [])

  const supervised = { respond, patch: [createRestartRow({ allowUnattended: true, mode: 'exit' })] }
  const first = await startDaemon({ brief: 'Restart.' }, supervised)
  assert.deepEqual(await first.host.exited, { code: 75, signal: null })
  const second = await startDaemon({ brief: 'Restart.' }, { root: first.host.root })
  await waitForContinuation(second.session)
  await second.host.stop()
})

test('under the SDK it is refused, with the reason', async () => {
  const host = await startHost({ env: FULL_ACCESS_ENV })
  assert.match(
    await (await host.createSession()).callTool('dsh_restart', { reason: 'x' }),
    /NOT restarted.*an SDK client/,
  )
  await host.stop()
})
