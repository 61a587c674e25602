import assert from 'node:assert/strict'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { getLoggedNotices, parseNoticeLines, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { queryStore } from '../scripts/harness/clients/store.mjs'
import { createDaemonRow, startDaemon } from '../scripts/harness/host/daemon.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { appendWorkspaceFile, readWorkspaceFile } from '../scripts/harness/util/workspace.mjs'

const TIME = String.raw`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z`
const createAutoArmConfig = (pattern) => ({ autoArm: [{ source: 'file', path: 'app.log', pattern }] })

test('the daemon is briefed once, journals, and resumes its session after any downtime', async () => {
  const brief = 'Triage the log. {{not a variable}}'
  const first = await startDaemon(
    { brief },
    { config: createAutoArmConfig('ERROR'), respond: () => 'On it.\n\x1b[1mSecond line.' },
  )
  assert.match((await first.session.waitForRequest(brief)).system, /Your brief:\n\nTriage the log/)
  await waitUntil(() => new RegExp(`^${TIME} On it\\.\n  Second line\\.$`, 'm').test(first.host.getStdout()))
  assert.deepEqual(await first.host.stop(), { code: 0, signal: null })

  // The edited entry resumes from the old entry's checkpoint.
  queryStore(first.host, 'daemon', 'UPDATE watches SET alive_at = alive_at - 900000000')
  appendWorkspaceFile(first.host, 'app.log', 'FATAL while down\n')
  const options = { config: createAutoArmConfig('ERROR|FATAL'), root: first.host.root }
  const { host, session, writeDaemonConfig } = await startDaemon({ brief }, options)
  assert.equal(session.id, first.session.id)
  const wake = await session.waitForRequest()
  assert.deepEqual(parseNoticeLines(wake.text), ['FATAL while down'])
  assert.ok(wake.system.includes(brief))

  writeDaemonConfig({ brief: 'Only count errors.' })
  assert.match(JSON.stringify(await session.waitForRequest('Only count errors.')), /Your brief:\\n\\nOnly count/)
  appendWorkspaceFile(host, 'app.log', 'ERROR after the edit\n')
  assert.deepEqual(parseNoticeLines((await session.waitForRequest()).text), ['ERROR after the edit'])

  const secondDaemon = await startHost({
    ...options,
    profile: 'daemon',
    patch: [createDaemonRow({ brief: 'Only count errors.' })],
  })
  assert.equal((await secondDaemon.exited).code, 1)
  assert.match(secondDaemon.getStderr(), /the daemon cannot start: .*Stop any other daemon/)
  await host.stop()

  assert.equal(getLoggedNotices(await session.readEvents()).filter((text) => text === brief).length, 1)

  const fresh = await startDaemon({ brief, resume: false }, { root: host.root })
  assert.notEqual(fresh.session.id, session.id)
  await fresh.session.waitForRequest(brief)
  await fresh.host.stop()
})

test('with no brief it exits non-zero and names the key', async () => {
  const host = await startHost({ profile: 'daemon', patch: [createDaemonRow({ journal: true })] })
  assert.equal((await host.exited).code, 1)
  assert.match(host.getStderr(), /the daemon cannot start: `brief` is missing/)
})

test('an autoArm command that exits is restarted with backoff, and the agent is notified once', async () => {
  const command = 'echo x >> runs; [ $(wc -l < runs) -ge 3 ] || { echo boom >&2; exit 7; }; echo UP; sleep 600'
  const config = { autoArm: [{ source: 'command', command, pattern: 'UP', label: 'feed' }] }
  const { host, session } = await startDaemon({ brief: 'Watch the feed.' }, { config })
  await waitForNotice(session, '> UP')
  const restarts = host.getStdout().match(/watch feed ended \(exit code: 7\); restarting it in \d+ s/g)
  assert.deepEqual(
    restarts.map((line) => line.match(/(\d+) s$/)[1]),
    ['1', '2'],
  )
  await host.stop()
  const exitNotices = getLoggedNotices(await session.readEvents()).filter((notice) => notice.includes('code 7'))
  assert.deepEqual(
    [exitNotices.map((notice) => parseNoticeLines(notice)), readWorkspaceFile(host, 'runs')],
    [[['boom']], 'x\nx\nx\n'],
  )
})

test('an autoArm watch that cannot be armed yet is retried, and a bad edit loses no line', async () => {
  const lateEntry = { source: 'command', command: 'echo arrived; sleep 600', workdir: 'late' }
  const createConfig = (pattern) => ({
    autoArm: [...createAutoArmConfig(pattern).autoArm, lateEntry],
    maxConsecutiveWakes: 99,
  })
  const { host, session } = await startDaemon({ brief: 'Wait.' }, { config: createConfig('ERROR') })
  await waitUntil(() => /was not armed: .*; restarting it in 1 s/.test(host.getStdout()))
  mkdirSync(join(host.workspace, 'late'))
  await waitForNotice(session, '> arrived')

  host.writeConfig(createConfig('ERROR('))
  await waitForNotice(session, 'Paused')
  appendWorkspaceFile(host, 'app.log', 'FATAL in between\n')
  host.writeConfig(createConfig('ERROR|FATAL'))
  await waitForNotice(session, '> FATAL in between')
  await host.stop()
})

test('after a model outage the request is retried with the same notice, and later lines are delivered', async () => {
  const config = { ...createAutoArmConfig('ERROR'), maxConsecutiveWakes: 3, wakeRefillMs: 0 }
  const { host, session } = await startDaemon({ brief: 'Triage.' }, { config })
  await waitUntil(() => / ok$/m.test(host.getStdout()))
  const endOutage = host.model.addResponder(() => ({ status: 402, message: 'Insufficient balance' }))
  appendWorkspaceFile(host, 'app.log', 'ERROR during the outage\n')
  const waitForFailures = (count) => waitUntil(() => host.getStdout().match(/turn \d+ failed: .*/g)?.length >= count)
  await waitForFailures(1)
  appendWorkspaceFile(host, 'app.log', 'ERROR later\n')
  await waitForFailures(2)
  assert.ok(session.requests.every(({ text }) => !text.includes('ERROR later')))
  endOutage()
  host.model.addResponder(({ messages }) => `seen ${JSON.stringify(messages).split('ERROR during').length - 1}`)
  await waitUntil(() => host.getStdout().includes('seen 1'))
  await waitForNotice(session, 'ERROR later')
  await host.stop()
  assert.deepEqual(parseNoticeLines(...getLoggedNotices(await session.readEvents())), [
    'ERROR during the outage',
    'ERROR later',
  ])
})
