import assert from 'node:assert/strict'
import { existsSync, mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import {
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { FULL_ACCESS_ENV } from '../../scripts/harness/host/environment.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import {
  appendWorkspaceFile,
  buildFileWaitCommand,
  readWorkspaceFile,
  waitForJobOutput,
} from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

let host
before(async () => {
  const plugins = [getPluginUrl('policy'), getPluginUrl('job-mirror')]
  host = await startHost({ config: { maxConsecutiveWakes: 1000 }, plugins })
})

async function watchCommand(command, args, targetHost = host) {
  const session = await targetHost.createSession()
  return { session, job: await startWatch(session, { source: 'command', command, ...args }) }
}

const isRunning = (targetHost, text) => targetHost.listProcesses().some(({ command }) => command.includes(text))

test('the last lines and the exit are one message, with none from the host', async () => {
  // With this debounce delay, the line is not sent before the exit, even on a slow machine.
  const longDebounceHost = await startHost({ config: { pollIntervalMs: 60_000 } })
  const { session, job } = await watchCommand('echo DONE', {}, longDebounceHost)
  await waitForNotice(session)
  assert.equal(await session.callTool('job_output', { job_id: job }), 'DONE\n[status: completed, exit code: 0]')
  assert.deepEqual(getSessionNotices(session), [
    `[watch echo · ${job}] 1 line:\n> DONE\nThe command exited with code 0.`,
  ])
  assert.ok(session.requests.every(({ text }) => !text.includes('background job')))
  await longDebounceHost.stop()
})

test('a failing exit shows its last lines though none matched', async () => {
  const { session, job } = await watchCommand('echo refused >&2; exit 1', { pattern: 'SUCCESS' })
  assert.equal(
    await waitForNotice(session),
    `[watch echo · ${job}]\nThe command exited with code 1.\nIts last lines:\n> refused`,
  )
  assert.match(await session.callTool('job_list'), /failed/)
})

test('stdout and stderr keep their order, also in a polled run', async () => {
  const command = 'for n in {1..40}; do echo $n >&$((n % 2 + 1)); done'
  const expected = Array.from({ length: 40 }, (_, index) => `${index + 1}`)
  const { session } = await watchCommand(command, { exit_only: true })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session, 'exited')), expected)
  const result = await session.callTool('watch', { source: 'command', command, every_s: 600 })
  assert.deepEqual(parseNoticeLines(result), expected)
})

test('an AddressSanitizer build runs in the sandbox, with no extra output', async () => {
  appendWorkspaceFile(host, 'sanitized.c', '#include <stdio.h>\nint main(void) { puts("clean"); }')
  const { session } = await watchCommand('cc -fsanitize=address sanitized.c && ./a.out', { exit_only: true })
  assert.match(await waitForNotice(session), /1 line:\n> clean\nThe command exited with code 0\.$/)
})

test('Python and a pipeline of filters deliver lines while they run', async () => {
  const python = await watchCommand(`python3 -c 'import time; print("ready"); time.sleep(600)'`)
  assert.deepEqual(parseNoticeLines(await waitForNotice(python.session)), ['ready'])
  appendWorkspaceFile(host, 'piped.log', 'no\nyes\n')
  for (const tty of [false, true]) {
    const pipeline = await watchCommand('tail -f piped.log | grep y | mawk 1 | perl -pe 1 | cut -c1-80', { tty })
    assert.deepEqual(parseNoticeLines(await waitForNotice(pipeline.session)), ['yes'])
  }
})

test('a prompt with no newline is delivered as a partial line, and the process keeps running', async () => {
  const { session } = await watchCommand("printf 'Continue? '; sleep 601")
  assert.match(await waitForNotice(session), /\n> Continue\? \n\(unfinished/)
  assert.ok(isRunning(host, 'sleep 601'))
})

test('`tty` gives a terminal, whose progress bar shows as its last segment', async () => {
  const command = "[ -t 1 ] && for n in 0 50 100; do printf '\\r\\033[1m%s%%\\033[0m' $n; done; echo"
  const { session } = await watchCommand(command, { tty: true, exit_only: true })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session, 'code 0')), ['100%'])
})

test('spending max_events stops notices but not the process, whose exit is reported', async () => {
  const command = `echo one; ${buildFileWaitCommand('more')}; echo two; ${buildFileWaitCommand('finish')}; exit 3`
  const { session, job } = await watchCommand(command, { max_events: 1 })
  assert.match(await waitForNotice(session), /> one\nmax_events is spent\. The command runs on/)
  appendWorkspaceFile(host, 'more', '')
  await waitForJobOutput(host, job, 'two')
  assert.match(await session.callTool('job_list'), /running/)
  assert.equal(getSessionNotices(session).length, 1)
  appendWorkspaceFile(host, 'finish', '')
  assert.match(await waitForNotice(session), /1 line:\n> two\nThe command exited with code 3\.$/)
})

test('`exit_only` gives one wake, with the status and the last lines', async () => {
  const { session, job } = await watchCommand(`seq 3000; ${buildFileWaitCommand('built')}; echo built`, {
    exit_only: true,
  })
  await waitForJobOutput(host, job, '3000')
  appendWorkspaceFile(host, 'built', '')
  assert.match(await waitForNotice(session), /> 3000\n> built\nThe command exited with code 0\.$/)
  assert.equal(getSessionNotices(session).length, 1)
})

test('every match in a fast 100 MB stream is delivered', async () => {
  const command = `python3 -c 'import os
for n in range(100): os.write(1, (b"x" * 99 + b"\\n") * 10000 + b"HIT %d\\n" % n)'`
  const { session } = await watchCommand(command, { pattern: '^HIT', max_events: 0 })
  // The unoptimised addon masks, records and indexes every line.
  await waitForNotice(session, 'code 0', { timeout: 120_000 })
  assert.deepEqual(
    parseNoticeLines(...getSessionNotices(session)),
    Array.from({ length: 100 }, (_, n) => `HIT ${n}`),
  )
})

test("a command has the shell tool's sandbox, environment and working directory", async () => {
  mkdirSync(join(host.workspace, 'sub'))
  const command = `pwd; echo "key=$DEEPSEEK_API_KEY $DSH_SESSION_ID"; touch ${host.home}/escaped 2>&- || echo denied; cat`
  const { session } = await watchCommand(command, { workdir: 'sub', exit_only: true })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), [
    join(host.workspace, 'sub'),
    `key= ${session.id}`,
    'denied',
  ])
  assert.ok(!existsSync(join(host.home, 'escaped')))
})

test('the guards and hooks of the shell and read tools apply to a watch', async () => {
  const session = await host.createSession()
  const attemptWatch = (word) => session.callTool('watch', { source: 'command', command: `echo ${word} >> ran` })
  assert.equal(await attemptWatch('guarded'), 'Error: denied by the guard')
  assert.equal(await attemptWatch('hooked'), 'Error: denied by the hook')
  assert.equal(await attemptWatch('foreground'), 'Error: not in the background')
  assert.match(await attemptWatch('asked'), /^Error: .*approval/)
  assert.equal(
    await session.callTool('watch', { source: 'file', path: 'secret' }),
    'Error: secrets are not for reading',
  )
  assert.match(await attemptWatch('allowed'), /^Watch armed/)
  await waitForNotice(session, 'code 0')
  await session.callTool('lose_shell')
  assert.match(await attemptWatch('shell-less'), /^Error: .*needs the shell tool/)
  assert.equal(readWorkspaceFile(host, 'ran'), 'allowed\n')
})

test('a symlink does not let a watch bypass the guard of the read tool', async () => {
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'innocent.log' })
  appendWorkspaceFile(host, 'secret', 'TOKEN\n')
  symlinkSync('secret', join(host.workspace, 'innocent.log'))
  assert.match(await waitForNotice(session), /^\[.*\]\nThis watch has ended\. .*secrets are not for reading$/)
})

test('a command does not read ~/.bashrc, and needs a shell that may run in the background', async () => {
  const env = { HOME: host.workspace, SHLVL: undefined }
  appendWorkspaceFile(host, '.bashrc', 'echo from-bashrc\n')
  const plain = await startHost({ env })
  assert.deepEqual(parseNoticeLines(await waitForNotice((await watchCommand('echo own', {}, plain)).session)), ['own'])
  await plain.stop()
  const strict = await startHost({ patch: [{ id: 'tool-bash', config: { enableRunInBackground: false } }] })
  await assert.rejects(watchCommand('true', {}, strict), /may not run background commands/)
  await strict.stop()
})

test('a watch that the job registry rejects leaves nothing running and does not count towards the watch limit', async () => {
  const patch = [{ id: 'jobs', config: { maxConcurrentJobsPerOwner: 1 } }]
  const jobLimitHost = await startHost({ config: { maxListenersPerOwner: 2 }, patch })
  const { session } = await watchCommand('sleep 602', {}, jobLimitHost)
  for (const _ of [1, 2]) {
    assert.match(await session.callTool('watch', { source: 'command', command: 'sleep 603' }), /^Error: .*job limit/)
  }
  assert.deepEqual([isRunning(jobLimitHost, 'sleep 602'), isRunning(jobLimitHost, 'sleep 603')], [true, false])
  await jobLimitHost.stop()
})

for (const [mode, env] of [
  ['in the sandbox', {}],
  ['with full access', FULL_ACCESS_ENV],
]) {
  test(`${mode}, no process outlives its job or the host`, async () => {
    const ownHost = await startHost({ env })
    const { session } = await watchCommand('sleep 604 & exit 0', {}, ownHost)
    assert.match(await waitForNotice(session), /code 0/)
    appendWorkspaceFile(ownHost, 'x', '')
    for (let round = 0; round < 20; round++) {
      const job = await startWatch(session, { source: 'command', command: 'tail -F x | grep y' })
      await session.callTool('job_kill', { job_id: job })
    }
    await waitUntil(() => ownHost.listProcesses().length === 0)
    assert.equal(getSessionNotices(session).length, 1)

    await startWatch(session, { source: 'command', command: 'sleep 605 | sleep 606' })
    await startWatch(session, { source: 'command', command: "trap '' HUP; sleep 607 | sleep 608", tty: true })
    await waitUntil(() => ownHost.listProcesses().filter(({ command }) => /^sleep 60\d$/.test(command)).length === 4)
    await ownHost.kill()
    await waitUntil(() => ownHost.listProcesses().length === 0)
  })
}
