import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import {
  getLoggedNotices,
  getNotices,
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startHost } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, buildFileWaitCommand, waitForJobOutput } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const plugins = [getPluginUrl('job-mirror')]
const generateLines = (count, prefix) => Array.from({ length: count }, (_, n) => `${prefix} ${n}\n`).join('')

let host
before(async () => {
  host = await startHost({ config: { maxConsecutiveWakes: 1, wakeRefillMs: 0 }, plugins })
})

/** A session that watches `path` and has spent its one credit. */
async function createSessionWithoutCredit(path, targetHost = host, args = {}) {
  const session = await targetHost.createSession()
  const job = await startWatch(session, { source: 'file', path, ...args })
  appendWorkspaceFile(targetHost, path, 'first\n')
  await waitForNotice(session, 'first')
  return { session, job }
}

test('a busy agent gets one up-to-date notice per watch at its next step', async () => {
  const session = await host.createSession()
  const jobs = [
    await startWatch(session, { source: 'file', path: 'a' }),
    await startWatch(session, { source: 'file', path: 'b' }),
  ]
  const busy = await session.holdRequest()
  for (const round of ['one', 'two', 'three']) {
    for (const [index, path] of ['a', 'b'].entries()) {
      appendWorkspaceFile(host, path, `${path} ${round}\n`)
      await waitForJobOutput(host, jobs[index], round)
    }
  }
  busy.release({ tool: 'job_list' })
  const request = await session.waitForRequest('[watch')
  assert.ok(request.blocks.some(({ type }) => type === 'tool_result'))
  assert.deepEqual(
    getNotices(request).map((notice) => parseNoticeLines(notice)),
    [
      ['a one', 'a two', 'a three'],
      ['b one', 'b two', 'b three'],
    ],
  )
  await session.waitForIdle()
  assert.deepEqual(getLoggedNotices(await session.readEvents()), getNotices(request))
})

test('lines that come during a final answer wake the agent after it', async () => {
  const session = await host.createSession()
  const job = await startWatch(session, { source: 'file', path: 'final' })
  const busy = await session.holdRequest()
  appendWorkspaceFile(host, 'final', 'late\n')
  await waitForJobOutput(host, job, 'late')
  busy.release()
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), ['late'])
})

test("with no credit, a flood joins the user's next prompt as one bounded notice, and credit is restored", async () => {
  const { session, job } = await createSessionWithoutCredit('flood')
  for (const round of ['a', 'b', 'c']) {
    appendWorkspaceFile(host, 'flood', generateLines(500, `WARN ${round}`))
    await waitForJobOutput(host, job, `WARN ${round} 499`)
  }
  appendWorkspaceFile(host, 'flood', 'FATAL\n')
  await waitForJobOutput(host, job, 'FATAL')
  await session.sendPrompt('any news?')
  const request = await session.waitForRequest()
  const [notice, ...otherNotices] = getNotices(request)
  assert.match(request.text, /^any news\?/)
  assert.deepEqual([otherNotices, Buffer.byteLength(notice) <= 4096], [[], true])
  const lines = parseNoticeLines(notice)
  assert.deepEqual([lines.length, lines[750], lines.at(-1)], [1501, null, 'FATAL'])
  assert.match(notice, /^> WARN a 0$/m)

  appendWorkspaceFile(host, 'flood', 'refilled\n')
  await waitForNotice(session, 'refilled')
  const output = await session.callTool('job_output', { job_id: job })
  assert.ok(output.includes(generateLines(500, 'WARN b')))
})

test("a command's exit does not wait for credit", async () => {
  const session = await host.createSession()
  await startWatch(session, { source: 'command', command: `${buildFileWaitCommand('stop')}; echo bye` })
  await startWatch(session, { source: 'file', path: 'spender' })
  appendWorkspaceFile(host, 'spender', 'first\n')
  await waitForNotice(session, 'first')
  await session.waitForIdle()
  appendWorkspaceFile(host, 'stop', '')
  assert.match(await waitForNotice(session), /> bye\nThe command exited/)
})

test('after job_kill nothing more arrives, not even lines that were already matched', async () => {
  const session = await host.createSession()
  const job = await startWatch(session, { source: 'file', path: 'killed' })
  const busy = await session.holdRequest()
  appendWorkspaceFile(host, 'killed', 'pending\n')
  await waitForJobOutput(host, job, 'pending')
  busy.release({ tool: 'job_kill', args: { job_id: job } })
  await session.waitForRequest('requested cancellation')
  appendWorkspaceFile(host, 'killed', 'after\n')
  assert.match(await session.callTool('job_output', { job_id: job, wait: true }), /^pending\n\[status: killed/)
  assert.deepEqual(getSessionNotices(session), [])
})

test('a credit refill causes a catch-up wake, also for the notice that ends the last watch', async () => {
  const patch = [{ id: 'hmr', disabled: false }]
  const ownHost = await startHost({ config: { maxConsecutiveWakes: 1, wakeRefillMs: 3_600_000 }, plugins, patch })
  const { session, job } = await createSessionWithoutCredit('slow', ownHost, { max_events: 2 })
  await session.waitForIdle()
  appendWorkspaceFile(ownHost, 'slow', 'second\n')
  await waitForJobOutput(ownHost, job, 'second')
  ownHost.writeConfig({ maxConsecutiveWakes: 1, wakeRefillMs: 5000 })
  const [delayNotice, notice] = getNotices(await session.waitForRequest())
  assert.match(delayNotice, /^\[watch\] 1 notice\(s\)/)
  assert.match(notice, /> second\nmax_events is spent/)
  await ownHost.stop()
})
