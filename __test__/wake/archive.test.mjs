import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { dirname } from 'node:path'
import { before, test } from 'node:test'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import {
  getLoggedNotices,
  getNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { findSessionLog } from '../../scripts/harness/clients/session-log.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { callPageApi } from '../../scripts/harness/clients/ui.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

let host
before(async () => {
  host = await startHost({ profile: 'web' })
})

const archiveSession = ({ id }) =>
  host.client.callMethod('workspace/archiveSession', { request: { sessionId: id, stopActivity: true } })
const unarchiveSession = ({ id }) =>
  host.client.callMethod('workspace/unarchiveSession', { request: { sessionId: id } })
const emitEvent = async (type) => assert.equal((await runCli(host, ['emit', type])).code, 0)
const countEvents = async (session, type) => (await session.readEvents()).filter((event) => event.type === type).length
const listWarnings = ({ id }) => host.getStderr().match(new RegExp(`session ${id} .*`, 'g')) ?? []

async function createWaitingSession(...waits) {
  const session = await host.createSession()
  await session.callTool('relay_register_waits', { waits })
  return session
}

async function getDelayReason({ id }) {
  const { credits } = await callPageApi(host, { type: 'watches' })
  return credits.find(({ session }) => session === id)?.delayReason
}

/** The relation of each delivery in the session's log, once its turn has ended. */
async function listLoggedRelations(session) {
  await session.waitForIdle()
  const text = getLoggedNotices(await session.readEvents()).join()
  return text.match(/(?<="relation":")\w+/g).toSorted()
}

test('a loaded session holds its events with one warning and no turn, and gets each once when restored', async () => {
  const session = await createWaitingSession({ expected_event: 'built' }, { expected_event: 'log', repeat: true })
  // Archiving cancels this turn, which must not delay the wake as the Stop button does.
  await session.holdRequest()
  await archiveSession(session)
  await session.waitForIdle()
  for (const type of ['built', 'log', 'log']) await emitEvent(type)

  assert.equal(await getDelayReason(session), 'archived')
  const { page } = await callPageApi(host, { type: 'events', query: { search: 'built' } })
  assert.deepEqual([page.events[0].state, page.events[0].deliveries[0].state], ['held', 'held'])
  const result = await host.client.executeCommand(session.id, '/watches')
  for (const text of [result.text, (await runCli(host, ['status'])).stdout]) {
    assert.match(text, /is archived, so its messages are held.*waiting for every log/s)
  }
  assert.equal(await countEvents(session, 'turn/start'), 2)

  await unarchiveSession(session)
  await session.waitForRequest('RELAY EXTERNAL EVENT')
  assert.deepEqual(await listLoggedRelations(session), ['matched', 'matched', 'matched'])
  assert.equal(await countEvents(session, 'turn/start'), 3)
  assert.equal(listWarnings(session).length, 1)
  assert.match(listWarnings(session)[0], /is archived, so its messages are held until it is restored/)
  assert.deepEqual((await runCli(host, ['status', '--json'])).json.archivedSessions, [])
})

test('archiving keeps unsent lines; on restore a file watch resumes and a stopped command is reported', async () => {
  const session = await host.createSession()
  const listWatches = async () =>
    (await callPageApi(host, { type: 'watches' })).watches.filter((watch) => watch.session === session.id)
  await startWatch(session, { source: 'file', path: 'app.log', label: 'a' })
  await startWatch(session, { source: 'command', command: 'echo buffered; sleep 600', until: 'never', label: 'b' })
  await session.holdRequest()
  appendWorkspaceFile(host, 'app.log', 'before\n')
  await waitUntil(async () => (await listWatches()).every(({ held }) => held === 1))
  await archiveSession(session)
  await waitUntil(async () => (await listWatches()).map(({ state }) => state).join() === 'dormant,ended')
  appendWorkspaceFile(host, 'app.log', 'meanwhile\n')
  assert.equal(await getDelayReason(session), 'archived')
  assert.equal(await countEvents(session, 'turn/start'), 3)

  await unarchiveSession(session)
  await waitForNotice(session, 'meanwhile')
  await session.waitForIdle()
  const notices = getLoggedNotices(await session.readEvents())
  assert.deepEqual(parseNoticeLines(...notices).toSorted(), ['before', 'buffered', 'meanwhile'])
  assert.equal(notices.filter((notice) => notice.includes('The user archived this session')).length, 1)
})

test('after kill -9, held messages are delivered on restore unless overdue, and a deleted session ends', async () => {
  const sessions = await Promise.all(
    [1, 2, 3].map(() =>
      createWaitingSession({ expected_event: 'deployed' }, { expected_event: 'never', timeout_s: 3600 }),
    ),
  )
  for (const session of sessions) await archiveSession(session)
  await emitEvent('deployed')
  await host.kill()
  const [recentId, overdueId, deletedId] = sessions.map(({ id }) => id)
  assert.deepEqual(
    (await runCli(host, ['status', '--json'])).json.archivedSessions,
    [recentId, overdueId, deletedId].toSorted(),
  )
  queryStore(host, 'web', `UPDATE waits SET deadline = deadline - 3600000 WHERE session = '${recentId}'`)
  queryStore(host, 'web', `UPDATE arrivals SET due_at = due_at - 90000000 WHERE session = '${overdueId}'`)
  rmSync(dirname(findSessionLog(host.home, deletedId)), { recursive: true })

  host = await startHost({ profile: 'web', root: host.root })
  const [recent, overdue, deleted] = sessions.map(({ id }) => host.getSession(id))
  await waitUntil(() => listWarnings(recent).length > 0 && listWarnings(deleted).length > 0)
  assert.match(listWarnings(deleted)[0], /is deleted, so its watches and waits have ended/)
  assert.deepEqual(queryStore(host, 'web', `SELECT seq FROM waits WHERE session = '${deletedId}'`), [])
  assert.deepEqual([await getDelayReason(recent), await getDelayReason(overdue)], ['archived', 'archived'])
  assert.deepEqual(host.model.requests, [])

  await unarchiveSession(overdue)
  await unarchiveSession(recent)
  await recent.waitForRequest('event_json')
  assert.deepEqual(await listLoggedRelations(recent), ['matched', 'timed_out'])
  assert.deepEqual([recent.requests.length, listWarnings(recent).length], [1, 1])
  assert.deepEqual([await getDelayReason(overdue), overdue.requests], ['prompt', []])
  await overdue.sendPrompt('good morning')
  assert.match(getNotices(await overdue.waitForRequest('good morning'))[0], /held until now.*deployed/s)
})

test('a loaded session whose held event became overdue gets it with the next prompt', async () => {
  await host.stop()
  host = await startHost({ profile: 'web', config: { resumeWindowMs: 1000 } })
  const session = await createWaitingSession({ expected_event: 'stale' })
  await startWatch(session, { source: 'file', path: 'app.log' })
  await archiveSession(session)
  appendWorkspaceFile(host, 'app.log', 'old line\n')
  await emitEvent('stale')
  const [[dueAt]] = queryStore(host, 'web', 'SELECT due_at FROM arrivals')
  await waitUntil(() => Date.now() > dueAt + 1000)
  await unarchiveSession(session)
  assert.equal(await getDelayReason(session), 'prompt')
  await session.sendPrompt('good morning')
  assert.match(getNotices(await session.waitForRequest('good morning'))[0], /held until now(?=.*old line).*stale/s)
  assert.deepEqual(await listLoggedRelations(session), ['matched'])
})

test("an archived session's wait resumes when it is restored, with the event and the file that came meanwhile", async () => {
  const session = await host.createSession()
  const conditions = [{ event: 'archived.condition' }, { path: 'archived.done' }]
  assert.match(await session.callTool('wait_for', { conditions }), /^Waiting/)
  await archiveSession(session)
  await emitEvent('archived.condition')
  appendWorkspaceFile(host, 'archived.done', '')
  await unarchiveSession(session)
  assert.match(await waitForNotice(session, 'The wait is satisfied'), /1\. met: event .*2\. met: path /s)
})
