// Globs, running jobs and polled commands.
import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import {
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, buildFileWaitCommand, readWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'
import { resolveProjectPath } from '../../scripts/lib/project.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const config = { maxConsecutiveWakes: 1000 }

let host
before(async () => {
  host = await startHost({ config, plugins: [getPluginUrl('policy')], env: { GH_TOKEN: 'scrubbed' } })
})

/** Writes and renames, so that a poll never reads a partial file. */
function replaceFile(targetHost, name, text, options) {
  writeFileSync(join(targetHost.workspace, 'draft'), text, options)
  renameSync(join(targetHost.workspace, 'draft'), join(targetHost.workspace, name))
}

/** Resolves after a run that started after this call has completed. Each run adds a line to `counterFile`. */
async function waitForNextPoll(targetHost, counterFile) {
  const countRuns = () => readWorkspaceFile(targetHost, counterFile).split('\n').length
  const initialCount = countRuns()
  await waitUntil(() => countRuns() >= initialCount + 2)
}

async function startJob(session, command) {
  const result = await session.callTool('bash', { command, description: 'Work', run_in_background: true })
  return /bash-\w+/.exec(result)[0]
}

test('a glob follows old files from their end and new ones whole, by name, and not their rotated copies', async () => {
  mkdirSync(join(host.workspace, 'logs'))
  appendWorkspaceFile(host, 'logs/a.log', 'ERROR old\n')
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'logs/*.log*', pattern: 'ERROR' })
  appendWorkspaceFile(host, 'logs/a.log', 'ERROR one\n')
  await waitForNotice(session, 'one')
  renameSync(join(host.workspace, 'logs/a.log'), join(host.workspace, 'logs/a.log.1'))
  appendWorkspaceFile(host, 'logs/other.txt', 'ERROR elsewhere\n')
  appendWorkspaceFile(host, 'logs/新.log', 'ERROR two\n')
  await waitForNotice(session, 'two')
  appendWorkspaceFile(host, 'logs/a.log', 'ERROR three\n')
  await waitForNotice(session, 'three')
  assert.deepEqual(parseNoticeLines(...getSessionNotices(session)), [
    'a.log: ERROR one',
    '新.log: ERROR two',
    'a.log: ERROR three',
  ])
})

test('the result counts the recent matches and shows an `until` line, only of files that the guards allow', async () => {
  mkdirSync(join(host.workspace, 'builds'))
  appendWorkspaceFile(host, 'builds/web.log', `${'warn old\n'.repeat(1e5)}${'step\n'.repeat(2e4)}warn slow\nBUILD OK\n`)
  appendWorkspaceFile(host, 'builds/secret.log', 'WARN token\nBUILD token\n')
  const session = await host.createSession()
  const watchBuilds = (path) => session.callTool('watch', { source: 'file', path, pattern: 'WARN', until: '^BUILD' })
  const globResult = await watchBuilds('builds/*.log')
  assert.match(
    globResult,
    /of 1 recently written file\(s\), `pattern` matches 0 \(1 with ignore_case\) and `until` matches 1/,
  )
  assert.deepEqual(parseNoticeLines(globResult), ['web.log: BUILD OK'])
  assert.match(await watchBuilds('builds/web.log'), /`until` already matches the last line .*\n> BUILD OK\n/)
  appendWorkspaceFile(host, 'builds/web.log', 'BUILD AGAIN\n')
  assert.match(await waitForNotice(session, '\n> BUILD AGAIN'), /1 line:.*`until` matched/s)
})

test('a path that exists as written is not a glob', async () => {
  for (const name of ['[id].log', 'i.log']) appendWorkspaceFile(host, name, `in ${name}\n`)
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: '[id].log', from: 'start' })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), ['in [id].log'])
})

test('job output is watched without being consumed, and outlives the watch', async () => {
  const session = await host.createSession()
  const job_id = await startJob(session, `echo early; ${buildFileWaitCommand('job-go')}; echo READY; sleep 600`)
  await startWatch(session, { source: 'job', job_id, pattern: 'early', until: 'READY' })
  await waitForNotice(session, 'early')
  appendWorkspaceFile(host, 'job-go', '')
  assert.match(await waitForNotice(session, 'READY'), /`until` matched, so this watch has ended/)
  assert.match(await session.callTool('job_output', { job_id }), /^early\nREADY\n\[status: running/)
  assert.match(await session.callTool('watch', { source: 'job', job_id: 'bash-999' }), /not one of this session's jobs/)
})

test('the lines of a job that is too fast for the host come from its spill file, and its exit is reported', async () => {
  const session = await host.createSession()
  const job_id = await startJob(session, `${buildFileWaitCommand('job-flood')}; seq 1000000; exit 3`)
  await startWatch(session, { source: 'job', job_id, pattern: '^[1-9]00000$' })
  appendWorkspaceFile(host, 'job-flood', '')
  await waitForNotice(session, 'The job is')
  const receivedLines = parseNoticeLines(
    ...getSessionNotices(session).map((notice) => notice.split('Its last lines')[0]),
  )
  assert.deepEqual(
    receivedLines,
    ['1', '2', '3', '4', '5', '6', '7', '8', '9'].map((digit) => `${digit}00000`),
  )
})

test("a line that the host has evicted from a job's output is delivered or reported as lost", async () => {
  const session = await host.createSession()
  // Slow enough for the host to read all of it, so that its own buffer overflows.
  const pacedCommand = 'for n in $(seq 12); do seq 6000; sleep 0.25; done'
  const job_id = await startJob(session, `echo FATAL >&2; ${pacedCommand}; echo yes > pushed-out; sleep 600`)
  await waitUntil(() => readWorkspaceFile(host, 'pushed-out'))
  await startWatch(session, { source: 'job', job_id, pattern: 'FATAL' })
  assert.match(await waitForNotice(session), /> FATAL|line on stderr may have been missed/)
})

test('`every_s` gives its first run at once, then only changes; a restart keeps its baseline, and reports a refused pattern', async () => {
  const first = await startHost({ config })
  replaceFile(first, 'queue', 'a\nb\n')
  const session = await first.createSession()
  const command = 'echo >> polls; cat queue; ! grep -q bad queue'
  const result = await session.callTool('watch', { source: 'command', command, every_s: 1, persist: true })
  assert.deepEqual(parseNoticeLines(result), ['a', 'b'])
  await waitForNextPoll(first, 'polls')
  replaceFile(first, 'queue', 'a\nb\nc\n')
  await waitForNotice(session)
  replaceFile(first, 'queue', 'a\nc\n')
  await waitForNotice(session, '1 line(s) are gone')
  assert.deepEqual(parseNoticeLines(...getSessionNotices(session)), ['c'])
  await startWatch(session, { source: 'file', path: 'legacy.log', pattern: 'placeholder' })
  await session.waitForIdle()
  await first.stop()
  // Version 0.3.0 accepted this pattern.
  queryStore(first, 'sdk', String.raw`UPDATE watches SET record = replace(record, 'placeholder', 'ERROR\\|FATAL')`)

  replaceFile(first, 'queue', 'a\nc\nbad\n')
  const second = await startHost({ config, root: first.root })
  const resumed = await second.getSession(session.id).resume()
  const notice = await waitForNotice(resumed, 'exited with code 1')
  assert.deepEqual(parseNoticeLines(notice.split('Its last lines')[0]), ['bad'])
  const endNotice = await waitUntil(() => getSessionNotices(resumed).find((text) => text.includes('legacy.log')))
  assert.match(endNotice, /This watch has ended\. `pattern` cannot be used: .*write `ERROR\|FATAL`.*Arm it again/)
  await second.stop()
})

test('the GitHub Actions recipe sleeps until the run has finished, and does not wait for a finished one', async () => {
  const recipe = JSON.parse(
    /```json\n(.*?)```/s.exec(readFileSync(resolveProjectPath('recipes/github-actions/README.md'), 'utf8'))[1],
  )
  const signIn = '[ -n "$GH_TOKEN" ] || [ -e signed-in ] || { echo "please run:  gh auth login" >&2; exit 4; }'
  mkdirSync(join(host.workspace, 'stubs'))
  replaceFile(host, 'stubs/gh', `#!/bin/sh\necho "$*" >> gh-calls\n${signIn}\ncat run\n`, { mode: 0o755 })
  replaceFile(host, 'stubs/git', '#!/bin/sh\necho ab12\n', { mode: 0o755 })
  const args = { ...recipe, command: `PATH="$PWD/stubs:$PATH"; ${recipe.command}`, every_s: 1 }
  const session = await host.createSession()
  assert.match(await session.callTool('watch', args), /gh auth login\n`until` matched/)

  appendWorkspaceFile(host, 'signed-in', '')
  replaceFile(host, 'run', 'no run yet')
  assert.deepEqual(parseNoticeLines(await session.callTool('watch', args)), ['no run yet'])
  replaceFile(host, 'run', 'in_progress  https://example.com/1')
  await waitForNextPoll(host, 'gh-calls')
  replaceFile(host, 'run', 'completed failure https://example.com/1')
  await waitForNotice(session)
  assert.deepEqual(
    getSessionNotices(session).map((notice) => parseNoticeLines(notice).at(-1)),
    ['completed failure https://example.com/1'],
  )
  assert.match(readWorkspaceFile(host, 'gh-calls'), /^run list --workflow ci.yml --commit ab12 /)

  assert.match(await session.callTool('watch', args), /> completed failure.*\n`until` matched/)
  assert.doesNotMatch(await session.callTool('job_list'), /running/)
})

test('`every_s` ignores ages and padding, and reports only the row whose status changed', async () => {
  replaceFile(host, 'pods', 'NAME  STATUS   AGE\nweb   Running  119s\ndb    Running  9m\n')
  const session = await host.createSession()
  const job_id = await startWatch(session, { source: 'command', command: 'echo >> pod-polls; cat pods', every_s: 1 })
  replaceFile(host, 'pods', 'NAME  STATUS   AGE\nweb   Running  2m\ndb    Running  10m\n')
  await waitForNextPoll(host, 'pod-polls')
  replaceFile(host, 'pods', 'NAME  STATUS       AGE\nweb   Running      3m\ndb    Terminating  11m\n')
  await waitForNotice(session, 'Terminating')
  assert.deepEqual(parseNoticeLines(...getSessionNotices(session)), ['db    Terminating  11m'])
  await session.callTool('job_kill', { job_id })
})

test('a step limit in the first run of `every_s` is reported in the result', async () => {
  const session = await host.createSession()
  const command = `echo ${'a'.repeat(60)}b`
  const result = await session.callTool('watch', { source: 'command', command, every_s: 3600, until: '^(a+)+\\1$' })
  assert.match(result, /Matches may be missed.*leaving 1 line undecided/s)
})

test('a step limit in a later run of `every_s` wakes the agent', async () => {
  replaceFile(host, 'slow-status', 'pending\n')
  const session = await host.createSession()
  const job_id = await startWatch(session, {
    source: 'command',
    command: 'cat slow-status',
    every_s: 1,
    until: '(a+)+\\1$',
  })
  replaceFile(host, 'slow-status', `${'a'.repeat(40)}! aa\n`)
  assert.match(await waitForNotice(session), /Matches may be missed.*step limit, leaving 1 line undecided/s)
  await session.callTool('job_kill', { job_id })
})

test('the first run of `every_s` omits excluded lines, except one that matches `until`', async () => {
  const session = await host.createSession()
  const args = { source: 'command', command: "printf 'noise 1\\nweb up\\nnoise 2\\n'", every_s: 3600, exclude: 'noise' }
  assert.deepEqual(parseNoticeLines(await session.callTool('watch', args)), ['web up'])
  const result = await session.callTool('watch', { ...args, until: '2', label: 'second' })
  assert.deepEqual(parseNoticeLines(result), ['web up', 'noise 2'])
})
