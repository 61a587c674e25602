// Editing a running watch, and `until_count`.
import assert from 'node:assert/strict'
import { mkdirSync, rmdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import {
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import {
  appendWorkspaceFile,
  buildFileWaitCommand,
  readWorkspaceFile,
  waitForJobOutput,
} from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const config = { maxConsecutiveWakes: 10_000, maxWakesPerDay: 0, maxNoticeBytes: 1 << 20, pollIntervalMs: 50 }
const getLines = (session) => parseNoticeLines(...getSessionNotices(session))

let host
before(async () => {
  host = await startHost({ config, plugins: [getPluginUrl('job-mirror'), getPluginUrl('policy')] })
})

describe('a running watch', { concurrency: true }, () => {
  test('loses and repeats no line of a numbered stream while it is edited', async () => {
    const session = await host.createSession()
    // Each write ends inside a line.
    const loop = `n=0; until [ -e stream-end ]; do printf 'ne %s\\nli' $((n += 1)); sleep 0.002; done`
    const command = `printf li; ${loop}; echo "ne $((n + 1))"; echo $((n + 1)) > stream-count`
    const job = await startWatch(session, { command, max_events: 0 })
    for (const fields of [{ pattern: '^line \\d+$' }, { context: 1, label: 'a' }, { pattern: '' }, { exclude: 'x' }]) {
      assert.match(await session.callTool('watch', { edit: job, ...fields }), new RegExp(`^Watch edited \\(${job}\\)`))
    }
    appendWorkspaceFile(host, 'stream-end', '')
    await waitForNotice(session, 'code 0')
    const length = Number(readWorkspaceFile(host, 'stream-count'))
    assert.deepEqual(
      getLines(session),
      Array.from({ length }, (_, index) => `line ${index + 1}`),
    )
  })

  test('is edited by a second call with its command, which revives its matching', async () => {
    const session = await host.createSession()
    const steps = ['echo run >> runs', 'echo built', buildFileWaitCommand('step-1'), 'echo failed 1']
    const command = [...steps, buildFileWaitCommand('step-2'), 'echo failed 2', 'sleep 600'].join('; ')
    const job = await startWatch(session, { command, until: 'built' })
    await waitForNotice(session, '`until` matched')
    appendWorkspaceFile(host, 'step-1', '')
    await waitForJobOutput(host, job, 'failed 1')

    const result = await session.callTool('watch', { command, until: 'failed' })
    assert.match(result, new RegExp(`not started again.*job_kill ${job}.*another \`label\`.*\\{"until":"failed"\\}`))
    assert.match(result, /`until` already matches the last line:\n> failed 1\n/)
    for (const [fields, expected] of [
      [{ command, tty: true }, /^Error: `tty` of a running watch cannot be changed/],
      [{ edit: job, until: '(' }, /^Error: `until` cannot be used.*The watch is unchanged/],
      [{ edit: 'watch-0' }, new RegExp(`^Error: .*not a running watch of this session; give one of ${job}`)],
    ]) {
      assert.match(await session.callTool('watch', fields), expected)
    }
    assert.match(await (await host.createSession()).callTool('watch', { edit: job }), /^Error: .*not a running watch/)
    appendWorkspaceFile(host, 'step-2', '')
    assert.match(await waitForNotice(session, 'failed 2'), new RegExp(`${job}.*\`until\` matched`, 's'))
    assert.equal(readWorkspaceFile(host, 'runs'), 'run\n')

    assert.notEqual(await startWatch(session, { command, label: 'second', exit_only: true }), job)
    await waitUntil(() => readWorkspaceFile(host, 'runs') === 'run\nrun\n')
  })

  test("reports none of a poll's old lines, and counts its `until` matches from the first run", async () => {
    const session = await host.createSession()
    writeFileSync(join(host.workspace, 'pods'), 'web up\ndb down\ndone a\n')
    const call = { command: 'cat pods', every_s: 1, pattern: 'up', until: 'done', until_count: 2 }
    const job = await startWatch(session, call)
    assert.match(await session.callTool('watch', { edit: job, pattern: 'down', context: 0 }), /has matched 1 time/)
    appendWorkspaceFile(host, 'pods', 'queue down\n')
    await waitForNotice(session, 'queue down')
    assert.match(await session.callTool('watch', { edit: job, exclude: 'x' }), /last 4 line.*`pattern` matches 2/)
    appendWorkspaceFile(host, 'pods', 'done b\n')
    await waitForNotice(session, '`until` matched')
    assert.deepEqual(getLines(session), ['queue down', 'done b'])
  })

  test('that polls is not extended once the agent has lost the shell tool', async () => {
    const session = await host.createSession()
    const job = await startWatch(session, { command: 'true', every_s: 600, timeout_s: 600 })
    await session.callTool('lose_shell', {})
    assert.match(await session.callTool('watch', { edit: job, timeout_s: 0 }), /^Error: .*needs the shell tool/)
  })

  test('on a job takes new patterns', async () => {
    const session = await host.createSession()
    const command = `${buildFileWaitCommand('job-step')}; echo old; echo new`
    const started = await session.callTool('bash', { command, description: 'Print', run_in_background: true })
    const job = await startWatch(session, { job_id: /bash-\w+/.exec(started)[0], pattern: 'old' })
    await session.callTool('watch', { edit: job, pattern: 'new' })
    appendWorkspaceFile(host, 'job-step', '')
    await waitForNotice(session, 'new')
    assert.deepEqual(getLines(session), ['new'])
  })
})

test("an edit and a file's count survive a restart, a command's count starts again, and autoArm and paused watches are refused", async () => {
  const session = await host.createSession()
  const job = await startWatch(session, { path: 'db.log', until: 'ready', until_count: 2 })
  await session.callTool('watch', { edit: job, pattern: 'FATAL', note: 'run the migrations' })
  appendWorkspaceFile(host, 'db.log', 'ready 1\nFATAL 1\n')
  await waitForNotice(session, 'FATAL 1')
  const command = `echo up; echo FATAL $(ls restarted); ${buildFileWaitCommand('last-step')}; echo up again; sleep 600`
  await startWatch(session, { command, pattern: 'FATAL', until: 'up', until_count: 2, persist: true })
  await waitForNotice(session, 'FATAL')
  const workdir = join(host.workspace, 'removed')
  mkdirSync(workdir)
  const pausedJob = await startWatch(session, { command: 'sleep 600', workdir, persist: true })
  await host.stop()

  rmdirSync(workdir)
  appendWorkspaceFile(host, 'restarted', '')
  appendWorkspaceFile(host, 'db.log', 'skipped\nready 2\n')
  const autoArm = [{ path: 'auto.log', from: 'start' }]
  await using next = await startHost({ root: host.root, config: { ...config, autoArm } })
  const resumed = await next.getSession(session.id).resume()
  const findNotice = (text) => waitUntil(() => getSessionNotices(resumed).find((notice) => notice.includes(text)))
  assert.match(await findNotice('ready 2'), /`until` matched.*run the migrations/s)
  assert.ok(!getLines(resumed).includes('skipped'))
  assert.doesNotMatch(await findNotice('FATAL restarted'), /`until` matched/)
  appendWorkspaceFile(host, 'last-step', '')
  assert.match(await findNotice('up again'), /`until` matched/)

  await findNotice('Paused')
  assert.match(
    await resumed.callTool('watch', { edit: pausedJob, pattern: 'a' }),
    /^Error: .*is paused.*repeat the call/,
  )
  appendWorkspaceFile(host, 'auto.log', 'configured\n')
  const [edit] = /watch-\w+/.exec(await findNotice('configured'))
  assert.match(await resumed.callTool('watch', { edit, pattern: 'a' }), /^Error: .*belongs to the user.*`autoArm`/)
})
