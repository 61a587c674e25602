import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  getLoggedNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, buildFileWaitCommand } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const readWatchJobs = async (session) =>
  (await session.readEvents()).filter(({ type, data }) => type === 'job/registered' && data.kind === 'watch')

test('an invalid argument gets a one-line error that names the field and the fix', async () => {
  const host = await startHost({ config: { maxListenersPerOwner: 1 } })
  const session = await host.createSession()
  const file = { source: 'file', path: 'x' }
  const command = { source: 'command', command: 'true' }
  for (const [args, expectedMessage] of [
    [{}, /^`source` is missing; give `command`, `path`, `job_id`/],
    [{ source: 'command', command: ' ' }, /^`command` is missing/],
    [{ source: 'file' }, /^`path` is missing/],
    [{ ...file, workdir: '.' }, /^`workdir` is for source "command"; remove it/],
    [{ ...file, max_events: -1 }, /^`max_events` must be a whole number of at least 0, not -1/],
    [{ ...file, patern: 'x' }, /^`patern` is not a known field; use .*pattern/],
    [{ ...file, pattern: '(' }, /^`pattern` cannot be used: /],
    [{ ...file, exclude: '[' }, /^`exclude` cannot be used: /],
    [{ ...file, pattern: '/error/i' }, /^`pattern` cannot be used: .*write `error` and set `ignore_case`/],
    [{ ...file, until: 'passed|failed\n' }, /^`until` cannot be used: it requires a line break/],
    [{ ...file, exclude: 'DEBUG|' }, /^`exclude` matches every line/],
    [{ ...file, encoding: 'klingon' }, /^`encoding` "klingon" is unknown; use/],
    [{ ...command, workdir: 'nowhere' }, /^`workdir` .*nowhere is not a directory/],
    [{ ...command, tty: true, encoding: 'gbk' }, /^`encoding` cannot be used with `tty`/],
  ]) {
    const [, error] = /^Error: (.*)$/.exec(await session.callTool('watch', args)) ?? []
    assert.match(error, expectedMessage)
  }
  await startWatch(session, { ...file, command: '', pattern: null, label: '\ud800' })
  assert.match(await session.callTool('watch', file), /^Error: .*maxListenersPerOwner.*job_kill/)
  assert.deepEqual(await host.stop(), { code: 0, signal: null })
})

test('an invalid config value is named, and the host keeps running without the row', async () => {
  const host = await startHost({ config: { pollIntervalMs: 1, backlogBytes: 1 } })
  await waitUntil(() => host.getStderr().includes('`pollIntervalMs` must be a whole number from 50'))
  await waitUntil(() => host.getStderr().includes('`backlogBytes` is unknown and has no effect'))
  assert.match(await (await host.createSession()).callTool('watch', {}), /^Error: unknown tool/)
  await host.stop()
})

test('autoArm arms each root session through the pipeline, in the standard and ptc presets', async () => {
  const autoArm = [
    { source: 'file', path: 'auto-arm.log', pattern: '{{ALERT}}' },
    { source: 'command', command: 'echo guarded' },
    { source: 'file', path: 'auto-arm.log', pattern: '\bERROR\b' },
  ]
  const config = { autoArm, defaultMaxEvents: 1 }
  const host = await startHost({ profile: 'web', config, plugins: [getPluginUrl('policy')] })
  const sessions = [await host.createSession({ preset: 'standard' }), await host.createSession({ preset: 'ptc' })]
  for (const session of sessions) {
    await waitUntil(() => host.getStderr().split(`session ${session.id}: The autoArm watch`).length > 2)
    assert.deepEqual([(await readWatchJobs(session)).length, session.requests], [1, []])
  }
  for (const line of ['{{ALERT}} 1', '{{ALERT}} 2']) {
    appendWorkspaceFile(host, 'auto-arm.log', `${line}\n`)
    for (const session of sessions) assert.deepEqual(parseNoticeLines(await waitForNotice(session, line)), [line])
  }
  assert.match(sessions[0].requests[0].system, /do not arm them again:\n- .*auto-arm\.log/)
  assert.match(sessions[0].requests[0].text, /was not armed: denied by the guard/)
  assert.match(sessions[0].requests[0].text, /was not armed: `pattern` cannot be used: it requires a backspace/)

  const code = `return await tools.watch({ source: 'command', command: 'echo nested' })`
  assert.match(await sessions[1].callTool('run_code', { code, description: 'Arm a watch' }), /watch-\w+/)
  await waitForNotice(sessions[1], '> nested')

  await host.stop()
  const next = await startHost({ profile: 'web', root: host.root })
  for (const { id } of sessions) {
    const reopened = await next.getSession(id).resume()
    assert.ok(getLoggedNotices(await reopened.readEvents()).some((notice) => notice.includes('{{ALERT}} 2')))
  }
  await next.stop()
})

test('on the web profile, watches outlive a config edit, and end with a notice when the row is disabled', async () => {
  const patch = []
  const host = await startHost({ profile: 'web', patch })
  const session = await host.createSession()
  await startWatch(session, { source: 'command', command: `${buildFileWaitCommand('edited')}; seq 1000; sleep 609` })
  host.writeConfig({ maxNoticeBytes: 256, autoArm: [{ source: 'file', path: 'added.log' }] })
  await waitUntil(async () => (await readWatchJobs(session)).length === 2)
  host.writeConfig({ maxNoticeBytes: 'many' })
  await waitUntil(() => /`maxNoticeBytes` must be .* The last good config stays/.test(host.getStderr()))
  appendWorkspaceFile(host, 'edited', '')
  assert.ok(Buffer.byteLength(await waitForNotice(session, '> 1000')) <= 256)

  const [added] = (await session.callTool('job_list')).match(/watch-\w+(?=.*added\.log)/)
  host.writeConfig({ autoArm: [{ source: 'file', path: 'other.log' }] })
  await waitUntil(async () => (await readWatchJobs(session)).length === 3)
  assert.match(await session.callTool('job_output', { job_id: added }), /status: killed/)

  patch.push({ id: 'dsh-watch', disabled: true })
  host.writeConfig()
  await waitForNotice(session, 'unloaded')
  await waitUntil(() => host.listProcesses().length === 0)
  await host.stop()
})

test('an approval that the shell tool would need is asked for a watch', async () => {
  const host = await startHost({ profile: 'web', plugins: [getPluginUrl('policy')] })
  const approvalResponses = ['rejected', 'allowed-once']
  await host.client.handleApprovals(() => approvalResponses.shift())
  const session = await host.createSession()
  const args = { source: 'command', command: 'echo asked' }
  assert.equal(await session.callTool('watch', args), 'Error: the user rejected tool "bash"')
  await startWatch(session, args)
  await waitForNotice(session, '> asked')

  const minimal = await host.createSession({ preset: 'minimal' })
  assert.match(await minimal.callTool('watch', { source: 'file', path: 'x' }), /^Error: .*no job controller/)
  await host.stop()
})
