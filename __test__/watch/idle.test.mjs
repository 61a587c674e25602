// Idle notices, timeouts, `until` and throttling. Long periods are tested in Rust, with a simulated clock.
import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import {
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, buildFileWaitCommand, waitForJobOutput } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const plugins = [getPluginUrl('job-mirror')]

let host
before(async () => {
  host = await startHost({ config: { maxConsecutiveWakes: 1000 }, plugins })
})

async function createWatchingSession(args, targetHost = host) {
  const session = await targetHost.createSession()
  return { session, job: await startWatch(session, args) }
}

test('`quiet_s` shows the last lines and that the command is running, and again only after a match', async () => {
  const command = `echo compiling; ${buildFileWaitCommand('quiet-go')}; echo DONE; sleep 600`
  const { session } = await createWatchingSession({ source: 'command', command, pattern: 'DONE', quiet_s: 3 })
  const notice = await waitForNotice(session)
  assert.match(notice, /No match for \d+ s\. 10 bytes have been read.*The command is still running\. The watch goes on/)
  assert.deepEqual(parseNoticeLines(notice), ['compiling'])
  appendWorkspaceFile(host, 'quiet-go', '')
  await waitUntil(() => getSessionNotices(session).some((text) => text.includes('15 bytes have been read')))
  assert.equal(getSessionNotices(session).filter((text) => text.includes('No match for')).length, 2)
})

test('`timeout_s` stops the matching and not the process', async () => {
  const command = `${buildFileWaitCommand('late')}; echo ignored; exit 0`
  const { session } = await createWatchingSession({ source: 'command', command, timeout_s: 1 })
  assert.match(await waitForNotice(session), /timeout_s has passed\. The command runs on/)
  appendWorkspaceFile(host, 'late', '')
  assert.deepEqual(parseNoticeLines(await waitForNotice(session, 'exited with code 0')), [])
})

test('`until` wakes with no credit, regardless of `pattern`, and the server keeps running', async () => {
  const noCreditHost = await startHost({ config: { maxConsecutiveWakes: 0 } })
  const command = `echo WARN slow; ${buildFileWaitCommand('up')}; echo listening; echo WARN after; sleep 602`
  const { session } = await createWatchingSession(
    { source: 'command', command, pattern: 'WARN', until: 'listening|failed' },
    noCreditHost,
  )
  appendWorkspaceFile(noCreditHost, 'up', '')
  await waitForNotice(session, '`until` matched. The command runs on')
  assert.deepEqual(parseNoticeLines(...getSessionNotices(session)), ['WARN slow', 'listening'])
  assert.ok(noCreditHost.listProcesses().some(({ command }) => command.includes('sleep 602')))
  await noCreditHost.stop()
})

test('an `until` line keeps the trace that was written with it, and is shown among thousands', async () => {
  const trace = ['TypeError: x', '    at main (app.js:1:1)']
  appendWorkspaceFile(
    host,
    'server.log',
    `${'noise\n'.repeat(3000)}${trace.join('\n')}\n${Array.from({ length: 3000 }, (_, n) => n).join('\n')}\n`,
  )
  const { session } = await createWatchingSession({ source: 'file', path: 'server.log', until: 'Error', from: 'start' })
  const notice = await waitForNotice(session)
  assert.ok(notice.includes(trace.map((line) => `\n> ${line}`).join('')), notice)
  const command = 'seq 11000; echo job FAILED; seq 3000'
  assert.match(
    await session.callTool('watch', { source: 'command', command, every_s: 9, until: 'FAILED' }),
    /> job FAILED/,
  )
})

test('`max_events` ends the notices of a file watch, and `until` still fires', async () => {
  const args = { source: 'file', path: 'limited.log', pattern: '[[:digit:]]+ WARN', until: 'DONE', max_events: 1 }
  const { session, job } = await createWatchingSession(args)
  appendWorkspaceFile(host, 'limited.log', '1 WARN\n')
  assert.match(await waitForNotice(session), /> 1 WARN\nmax_events is spent.*when `until` matches/)
  appendWorkspaceFile(host, 'limited.log', '2 WARN\n')
  await waitForJobOutput(host, job, '2 WARN')
  appendWorkspaceFile(host, 'limited.log', 'DONE\n')
  assert.match(await waitForNotice(session), /> 2 WARN\n> DONE\n`until` matched/)
})

test('an exit with code 0 shows the last lines if `pattern` never matched', async () => {
  const command = 'echo stopped because stdin was closed'
  const { session } = await createWatchingSession({ source: 'command', command, pattern: 'rebuilt' })
  assert.match(await waitForNotice(session), /code 0\.\nIts last lines:\n> stopped because stdin was closed$/)
})

test('`context` gives the lines around a match that `from` finds in a file', async () => {
  appendWorkspaceFile(host, 'context.log', 'a\nb\nERROR\nc\nd\n')
  const { session } = await createWatchingSession({
    source: 'file',
    path: 'context.log',
    pattern: 'ERROR',
    context: 1,
    from: 'start',
  })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), ['b', 'ERROR', 'c'])
})

test('a stack trace comes whole with the line that matches', async () => {
  const command = 'python3 -c \'print("fine"); {}[1]\' 2>&1; echo after; sleep 600'
  const { session } = await createWatchingSession({ source: 'command', command, pattern: 'KeyError' })
  const lines = parseNoticeLines(await waitForNotice(session))
  assert.deepEqual([lines[0], lines.at(-1)], ['Traceback (most recent call last):', 'KeyError: 1'])
})

test('a duplicate line is delayed and counted, and another line is not', async () => {
  const { session, job } = await createWatchingSession({ source: 'file', path: 'echo.log' })
  const appendLine = (second, text) => appendWorkspaceFile(host, 'echo.log', `2027-01-02T10:00:${second}Z ${text}\n`)
  // The backoff delays are 2, 4 and 8 s. The different line below ends the next delay early.
  for (const second of [10, 11, 12, 13]) {
    appendLine(second, 'disk full')
    await waitForNotice(session, `${second}Z`)
    await session.waitForIdle()
  }
  for (const second of [14, 15]) {
    appendLine(second, 'disk full')
    await waitForJobOutput(host, job, `${second}Z`)
  }
  appendLine(16, 'on fire')
  assert.equal(parseNoticeLines(await waitForNotice(session)).length, 3)
})

test('past `maxWakesPerDay` the agent is notified, and lines wait for the digest or the user', async () => {
  const cappedHost = await startHost({ config: { maxWakesPerDay: 2, maxConsecutiveWakes: 1000 }, plugins })
  const { session, job } = await createWatchingSession({ source: 'file', path: 'app.log' }, cappedHost)
  // The lines have one template, because the limit does not hold back a new one.
  for (const line of ['retry 1', 'retry 2']) {
    appendWorkspaceFile(cappedHost, 'app.log', `${line}\n`)
    await waitForNotice(session, line)
    await session.waitForIdle()
  }
  assert.match(getSessionNotices(session).join('\n'), /2 wakes for the day.*hourly digests/)
  appendWorkspaceFile(cappedHost, 'app.log', 'retry 3\n')
  await waitForJobOutput(cappedHost, job, 'retry 3')
  await session.sendPrompt('Any news?')
  assert.match((await session.waitForRequest('retry 3')).text, /Any news\?/)

  // The user's message has lifted the limit. Once it is spent again, another watch's first line is not held.
  await startWatch(session, { source: 'file', path: 'other.log' })
  for (const [path, line] of [
    ['app.log', 'retry 4'],
    ['app.log', 'retry 5'],
    ['other.log', 'FATAL'],
  ]) {
    appendWorkspaceFile(cappedHost, path, `${line}\n`)
    await waitForNotice(session, line)
    await session.waitForIdle()
  }
  await cappedHost.stop()
})
