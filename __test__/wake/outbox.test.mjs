import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  getLoggedNotices,
  getNotices,
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, readWorkspaceFile, waitForJobOutput } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const queryOutcomes = (host, profile, text) =>
  queryStore(host, profile, `SELECT outcome FROM deliveries WHERE text LIKE '%${text}%'`).flat()

test('a wake whose turn a crash interrupted is not repeated, and the agent is prompted to continue only once', async () => {
  let host = await startHost()
  const { id } = await host.createSession()
  await startWatch(host.getSession(id), { source: 'file', path: 'app.log', max_events: 1 })
  const wake = host.model.holdRequest('> urgent')
  appendWorkspaceFile(host, 'app.log', 'urgent\n')
  await wake.waitForArrival()
  await host.kill()

  host = await startHost({ root: host.root })
  const continuationPrompt = host.model.holdRequest('stopped in the middle of your last turn')
  await host.getSession(id).resume()
  await continuationPrompt.waitForArrival()
  await host.kill()

  host = await startHost({ root: host.root })
  const session = await host.getSession(id).resume()
  await session.callTool('job_list')
  const logged = getLoggedNotices(await session.readEvents())
  assert.deepEqual([logged.length, parseNoticeLines(...logged)], [2, ['urgent']])
  await waitUntil(() => queryOutcomes(host, 'sdk', 'urgent').join() === 'delivered')
  await host.stop()
})

test('a notice that was stored but never logged is sent at the next load, under the same id', async () => {
  const first = await startHost({ plugins: [getPluginUrl('stall')] })
  const { id } = await first.createSession()
  await startWatch(first.getSession(id), { source: 'file', path: 'app.log' })
  appendWorkspaceFile(first, 'stall', '')
  appendWorkspaceFile(first, 'app.log', 'in flight\n')
  await waitUntil(() => readWorkspaceFile(first, 'stalled'))
  await first.kill()
  const [[deliveryId]] = queryStore(first, 'sdk', 'SELECT id FROM deliveries WHERE outcome IS NULL')

  const host = await startHost({ root: first.root })
  const session = await host.getSession(id).resume()
  await waitForNotice(session, 'in flight')
  await session.callTool('job_list')
  const events = await session.readEvents()
  assert.deepEqual(parseNoticeLines(...getLoggedNotices(events)), ['in flight'])
  assert.ok(events.some(({ type, data }) => type === 'user/message' && data.id === deliveryId))
  await host.stop()
})

test('the Stop button is not undone, and what the user deletes from the queue stays deleted', async () => {
  const host = await startHost({ profile: 'web', plugins: [getPluginUrl('job-mirror'), getPluginUrl('maintenance')] })
  const [session, controlSession] = [await host.createSession(), await host.createSession()]
  const job = await startWatch(session, { source: 'file', path: 'app.log' })
  await startWatch(controlSession, { source: 'file', path: 'app.log', pattern: 'after' })
  await session.holdRequest()
  appendWorkspaceFile(host, 'app.log', 'before stop\n')
  await waitForJobOutput(host, job, 'before stop')
  await host.client.callMethod('session/cancel', { request: { sessionId: session.id } })
  await session.waitForIdle()
  appendWorkspaceFile(host, 'app.log', 'after stop\n')
  await waitForNotice(controlSession)
  await controlSession.waitForIdle()
  await session.sendPrompt('go on')
  const request = await session.waitForRequest()
  assert.match(request.text, /go on/)
  assert.deepEqual(parseNoticeLines(...getNotices(request)), ['before stop', 'after stop'])

  await session.callTool('maintain')
  await waitUntil(() => readWorkspaceFile(host, 'maintaining'))
  const readLastInserted = async () => (await session.readEvents()).flatMap(({ data }) => data.inserted ?? []).at(-1)
  appendWorkspaceFile(host, 'app.log', 'removed\n')
  await waitUntil(async () => (await readLastInserted()).source.kind === 'dsh-watch')
  const removal = { sessionId: session.id, itemId: (await readLastInserted()).id, action: { kind: 'remove' } }
  await host.client.callMethod('session/updateQueue', { request: removal })
  appendWorkspaceFile(host, 'resume', '')
  appendWorkspaceFile(host, 'app.log', 'retained\n')
  await waitForNotice(session, '> retained')
  assert.deepEqual(parseNoticeLines(...getSessionNotices(session)), ['before stop', 'after stop', 'retained'])
  assert.deepEqual(queryOutcomes(host, 'web', 'removed'), ['dismissed'])
  await host.stop()
})
