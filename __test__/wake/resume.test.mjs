import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import {
  getLoggedNotices,
  getNotices,
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { getStorePath, queryStore } from '../../scripts/harness/clients/store.mjs'
import { callPageApi } from '../../scripts/harness/clients/ui.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { describeSharedRestart } from '../../scripts/harness/scenarios/shared-restart.mjs'
import { createTempDirectory } from '../../scripts/harness/util/scratch.mjs'
import { appendWorkspaceFile, readWorkspaceFile, waitForJobOutput } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const jobMirrorPlugin = getPluginUrl('job-mirror')

const listRunningJobs = async (session) =>
  (await session.callTool('job_list')).match(/^watch-\w+(?= .watch. running)/gm) ?? []

async function* verifyWatchesResume(first) {
  const [rotated, quiet, deploy, server] = await Promise.all([1, 2, 3, 4].map(() => first.createSession()))
  const oldJob = await startWatch(rotated, { source: 'file', path: 'app.log', max_events: 2 })
  const quietJob = await startWatch(quiet, { source: 'file', path: 'quiet.log' })
  await startWatch(deploy, { source: 'command', command: 'echo x >> deploys; sleep 600' })
  await startWatch(server, { source: 'command', command: 'echo x >> starts; sleep 600', persist: true })
  await server.callTool('job_kill', { job_id: await startWatch(server, { source: 'file', path: 'app.log' }) })
  appendWorkspaceFile(first, 'app.log', 'before\n')
  await waitForNotice(rotated, 'before')
  await rotated.waitForIdle()
  await waitUntil(() => readWorkspaceFile(first, 'deploys') && readWorkspaceFile(first, 'starts'))
  await waitUntil(() => queryStore(first, 'web', 'SELECT 1 FROM sessions WHERE unanswered').length === 0)
  yield

  appendWorkspaceFile(first, 'app.log', 'down 1\n')
  renameSync(join(first.workspace, 'app.log'), join(first.workspace, 'app.log.1'))
  appendWorkspaceFile(first, 'app.log', 'down 2\n')
  const host = yield
  const notice = await waitForNotice(host.getSession(rotated.id))
  assert.deepEqual(parseNoticeLines(notice), ['down 1', 'down 2'])
  assert.match(notice, new RegExp(`in place of ${oldJob}\\.\nmax_events is spent`))
  assert.match(await waitForNotice(host.getSession(deploy.id)), /The host stopped.*not run again/)
  await waitUntil(() => readWorkspaceFile(host, 'starts') === 'x\nx\n')
  assert.equal(readWorkspaceFile(host, 'deploys'), 'x\n')

  // A session with no pending output gets no turn. It receives its new job id with its next prompt.
  for (const { id } of [quiet, server]) assert.deepEqual(host.getSession(id).requests, [])
  const [job] = await listRunningJobs(host.getSession(quiet.id))
  assert.deepEqual(getSessionNotices(host.getSession(quiet.id)), [
    `[watch quiet.log · ${job}]\nResumed under this job id, in place of ${quietJob}.`,
  ])
  assert.equal((await listRunningJobs(host.getSession(server.id))).length, 1)
  assert.equal(getLoggedNotices(await host.getSession(deploy.id).readEvents()).length, 1)
}

async function* verifyLongDowntime(first) {
  const { id } = await first.createSession()
  await startWatch(first.getSession(id), { source: 'file', path: 'a.log' })
  await startWatch(first.getSession(id), { source: 'file', path: 'b.log' })
  await startWatch(first.getSession(id), { source: 'command', command: 'sleep 600' })
  const recent = await first.createSession()
  await startWatch(recent, { source: 'file', path: 'a.log' })
  const waiter = await first.createSession()
  appendWorkspaceFile(first, 'b.log', '')
  await startWatch(waiter, { source: 'file', path: 'b.log' })
  await startWatch(waiter, { source: 'command', command: 'cat b.log', every_s: 1, pattern: 'live', label: 'poll' })
  const { waits } = JSON.parse(await waiter.callTool('relay_register_waits', { waits: [{ expected_event: 'ci' }] }))
  yield
  queryStore(
    first,
    'web',
    `UPDATE watches SET alive_at = alive_at - 90000000 WHERE session IN ('${id}', '${waiter.id}')`,
  )
  appendWorkspaceFile(first, 'a.log', 'weekend a\n')
  appendWorkspaceFile(first, 'b.log', 'weekend b\n')

  const host = yield
  const { credits } = await callPageApi(host, { type: 'watches' })
  assert.equal(credits.find((one) => one.session === id).delayReason, 'prompt')
  const session = await host.getSession(id).resume()
  appendWorkspaceFile(host, 'a.log', 'monday\n')
  await waitForNotice(host.getSession(recent.id), 'monday')
  const jobs = (await session.readEvents()).filter(({ type }) => type === 'job/registered')
  assert.deepEqual([session.requests, jobs.length], [[], 3])

  await session.sendPrompt('good morning')
  const [digest, ...others] = getNotices(await session.waitForRequest('good morning'))
  assert.deepEqual([parseNoticeLines(digest).toSorted(), others], [['monday', 'weekend a', 'weekend b'], []])
  assert.match(digest, /held until now.*not run again/s)

  await fetch(host.client.origin + new URL(waits[0].callback_url).pathname, { method: 'POST' })
  assert.match((await host.getSession(waiter.id).waitForRequest('event_json')).text, /> weekend b/)
  appendWorkspaceFile(host, 'b.log', 'live again\n')
  await waitForNotice(session, 'live again')
  await host.getSession(waiter.id).waitForRequest(/\[watch poll .*\n> live again/)
}

async function* verifyPassedDeadline(first) {
  const session = await first.createSession()
  await startWatch(session, { source: 'file', path: 'deadline.log', timeout_s: 3 })
  const deadline = Date.now() + 3000
  yield
  appendWorkspaceFile(first, 'deadline.log', 'while down\n')
  await waitUntil(() => Date.now() > deadline)
  const second = yield
  assert.match(await waitForNotice(second.getSession(session.id), 'timeout_s'), /has passed, so this watch has ended/)
  assert.deepEqual(parseNoticeLines(...getSessionNotices(second.getSession(session.id))), ['while down'])
}

describeSharedRestart('after a clean stop', (host) => host.stop(), {
  'after a long downtime, viewing starts nothing and the next turn gets one digest and resumes the watches':
    verifyLongDowntime,
  "the web profile resumes each session's watches": verifyWatchesResume,
})

describeSharedRestart('after kill -9', (host) => host.kill(), {
  "the web profile resumes each session's watches": verifyWatchesResume,
  // Last, so that the host is killed before the deadline.
  'a deadline that passed is reported, after the lines written during the downtime': verifyPassedDeadline,
})

test('on sdk a session waits for its client; pending lines and spent credits are restored with it', async () => {
  const options = { config: { maxConsecutiveWakes: 1, wakeRefillMs: 0 }, plugins: [jobMirrorPlugin] }
  const first = await startHost(options)
  const { id } = await first.createSession()
  const job = await startWatch(first.getSession(id), { source: 'file', path: 'app.log' })
  appendWorkspaceFile(first, 'app.log', 'paid\n')
  await waitForNotice(first.getSession(id), 'paid')
  appendWorkspaceFile(first, 'app.log', 'unpaid\n')
  await waitForJobOutput(first, job, 'unpaid')
  await first.getSession(id).waitForIdle()
  await first.stop()

  appendWorkspaceFile(first, 'app.log', 'down\n')
  const host = await startHost({ ...options, root: first.root })
  const session = await host.getSession(id).resume()
  const readLastJobId = async () =>
    (await session.readEvents()).findLast(({ type }) => type === 'job/registered').data.jobId
  await waitUntil(async () => (await readLastJobId()) !== job)
  await waitForJobOutput(host, await readLastJobId(), 'down')
  await session.sendPrompt('hello')
  const request = await session.waitForRequest()
  assert.match(request.text, /^hello/)
  assert.deepEqual(parseNoticeLines(...getNotices(request)), ['unpaid', 'down'])
  await host.stop()
})

test('a watch that the policy now refuses is paused, reported once, and resumed when allowed', async () => {
  const first = await startHost()
  const { id } = await first.createSession()
  await startWatch(first.getSession(id), { source: 'file', path: 'secret.log' })
  await first.stop()
  appendWorkspaceFile(first, 'secret.log', 'kept\n')

  for (const expected of [[/Paused.*secrets are not for reading$/], []]) {
    const strict = await startHost({ root: first.root, plugins: [getPluginUrl('policy')] })
    const session = await strict.getSession(id).resume()
    assert.deepEqual(await listRunningJobs(session), [])
    assert.equal(getSessionNotices(session).length, expected.length)
    for (const expectedMessage of expected) assert.match(getSessionNotices(session)[0], expectedMessage)
    await strict.stop()
  }
  const host = await startHost({ root: first.root })
  assert.deepEqual(parseNoticeLines(await waitForNotice(await host.getSession(id).resume())), ['kept'])
  await host.stop()
})

test('at most two sessions catch up at once, and an archived one only when it is restored', async () => {
  const first = await startHost({ profile: 'web' })
  const sessions = await Promise.all([1, 2, 3, 4, 5].map(() => first.createSession()))
  for (const session of sessions) await startWatch(session, { source: 'file', path: 'app.log' })
  await first.stop()
  const disabledHost = await startHost({
    profile: 'web',
    root: first.root,
    patch: [{ id: 'dsh-watch', disabled: true }],
  })
  const archived = sessions.pop()
  await disabledHost.client.callMethod('workspace/archiveSession', { request: { sessionId: archived.id } })
  await disabledHost.stop()
  appendWorkspaceFile(first, 'app.log', 'missed\n')

  const releases = []
  const respond = () => new Promise((release) => releases.push(release))
  const host = await startHost({ profile: 'web', root: first.root, respond })
  const readRegisteredJobs = async ({ id }) =>
    (await host.getSession(id).readEvents()).filter(({ type }) => type === 'job/registered')
  for (const session of sessions) await waitUntil(async () => (await readRegisteredJobs(session)).length === 2)
  for (let answeredCount = 0; answeredCount < 4; answeredCount++) {
    const expectedCount = Math.min(answeredCount + 2, 4)
    await waitUntil(() => releases.length >= expectedCount)
    assert.equal(releases.length, expectedCount)
    releases[answeredCount]('ok')
  }
  assert.equal((await readRegisteredJobs(archived)).length, 1)
  await host.client.callMethod('workspace/unarchiveSession', { request: { sessionId: archived.id } })
  assert.deepEqual(parseNoticeLines(await waitForNotice(host.getSession(archived.id))), ['missed'])
  releases[4]('ok')
  await host.stop()
})

test('two processes on one profile, and two profiles on one home, each deliver only their own', async () => {
  const one = await startHost({ profile: 'web' })
  const firstSession = await one.createSession()
  await startWatch(firstSession, { source: 'file', path: 'app.log' })
  const two = await startHost({ profile: 'web', root: one.root })
  const sdk = await startHost({ root: one.root })
  const [secondSession, sdkSession] = [await two.createSession(), await sdk.createSession()]
  for (const session of [secondSession, sdkSession]) await startWatch(session, { source: 'file', path: 'app.log' })
  appendWorkspaceFile(one, 'app.log', 'all alive\n')
  for (const session of [firstSession, secondSession, sdkSession]) await waitForNotice(session, 'all alive')

  await firstSession.waitForIdle()
  await one.stop()
  appendWorkspaceFile(one, 'app.log', 'one is gone\n')
  for (const session of [two.getSession(firstSession.id), secondSession, sdkSession])
    await waitForNotice(session, 'one is gone')
  for (const session of [two.getSession(firstSession.id), secondSession, sdkSession]) {
    await session.waitForIdle()
    assert.deepEqual(parseNoticeLines(...getLoggedNotices(await session.readEvents())), ['all alive', 'one is gone'])
  }
  await Promise.all([two.stop(), sdk.stop()])
})

test('with an unusable store, watch works, warns, and does not modify the file', async () => {
  const root = createTempDirectory('host')
  const path = getStorePath({ home: join(root, 'home') }, 'sdk')
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, 'not a database at all, but precious')
  const host = await startHost({ root })
  const session = await host.createSession()
  const result = await session.callTool('watch', { source: 'file', path: 'app.log' })
  assert.match(result, /^Watch armed.*may not survive a restart\. The store .* move the file away/)
  appendWorkspaceFile(host, 'app.log', 'matched\n')
  await waitForNotice(session, 'matched')
  await host.stop()
  assert.equal(readFileSync(path, 'utf8'), 'not a database at all, but precious')
})
