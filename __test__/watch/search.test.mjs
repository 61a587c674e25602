import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { startHost } from '../../scripts/harness/index.mjs'
import { waitUntil } from '../../scripts/harness/util/time.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

let host
before(async () => {
  host = await startHost()
})

const listQuotedLines = (text) => Array.from(text.matchAll(/^> (.*)$/gm), ([, line]) => line)

async function armWatch(session, args) {
  return (await session.callTool('watch', args)).match(/^Watch armed \((.+?)\)/)[1]
}

test('job_output has the lines and the prompt that the pattern does not match, while the command runs', async () => {
  const session = await host.createSession()
  const command = "echo compiling; printf 'Continue? '; sleep 600"
  const job_id = await armWatch(session, { source: 'command', command, pattern: 'ERROR' })
  let output = ''
  await waitUntil(async () => {
    output += await session.callTool('job_output', { job_id })
    return output.includes('Continue?')
  })
  assert.match(output, /compiling/)
  await session.callTool('job_kill', { job_id })
})

test("a poll's history has its first run and its changes", async () => {
  const session = await host.createSession()
  appendWorkspaceFile(host, 'pods.txt', 'web pending\n')
  const job_id = await armWatch(session, { source: 'command', command: 'cat pods.txt', every_s: 1, until: 'ready' })
  appendWorkspaceFile(host, 'pods.txt', 'db ready\n')
  await session.waitForRequest('> db ready')
  assert.deepEqual(listQuotedLines(await session.callTool('watch_search', { job_id })), ['web pending', 'db ready'])
})

test('a history outlives its watch and the host, and only its session and the user can search it', async () => {
  const session = await host.createSession()
  const command = "seq -f 'step %g passed' 5000; echo 'assert 1 == 2'; echo FAILED; seq -f 'cleanup %g' 50"
  const commandJob = await armWatch(session, { source: 'command', command, pattern: 'FAILED', label: 'tests' })
  await session.waitForRequest('exited with code 0')
  const fileJob = await armWatch(session, { source: 'file', path: 'app.log', pattern: 'ERROR' })
  appendWorkspaceFile(host, 'app.log', 'INFO unrecorded\nERROR 第一\n')
  await session.waitForRequest('> ERROR 第一')
  await session.waitForIdle()
  await host.stop()

  const summary = await runCli(host, ['search', 'tests', '--profile', 'sdk', '--group-by', 'template', '--json'])
  assert.equal(summary.json.match_count, 5052)
  assert.match(summary.json.text, /\n> step 1 passed\n#\w+ ×5000 /)
  assert.match((await runCli(host, ['search', '--profile', 'sdk'])).stdout, new RegExp(`^${commandJob} +tests`, 'm'))

  host = await startHost({ root: host.root })
  const resumed = await host.getSession(session.id).resume()
  appendWorkspaceFile(host, 'app.log', 'ERROR 第二\n')
  await resumed.waitForRequest('> ERROR 第二')
  const search = async (args) => listQuotedLines(await resumed.callTool('watch_search', args))
  assert.deepEqual(await search({ job_id: fileJob, start_time: '1h' }), ['ERROR 第一', 'ERROR 第二'])
  const lines = await search({ label: 'tests', pattern: '^assert', context: 1 })
  assert.deepEqual(lines, ['step 5000 passed', 'assert 1 == 2', 'FAILED'])

  const other = await host.createSession()
  assert.match(await other.callTool('watch_search', { job_id: commandJob }), /^Error: No watch has a history/)
})
