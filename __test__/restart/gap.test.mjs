import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { before, test } from 'node:test'
import { getLoggedNotices } from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { EventPoster, openEventRequest } from '../../scripts/harness/scenarios/event-poster.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'

const TOKEN = 'gap-test-token'
const GAP_HEADING = '[RELAY LISTENING GAP]'

const row = { id: 'dsh-watch-events', config: { ingressToken: TOKEN } }
const getOrigin = () => `http://${row.config.ingressListen}`
const listPendingNotices = (targetHost) =>
  queryStore(targetHost, 'web', 'SELECT session FROM gap_notices WHERE due_at IS NOT NULL').flat()
const readGapNotices = async (session) =>
  getLoggedNotices(await session.readEvents()).filter((text) => text.startsWith(GAP_HEADING))

function postEvent(type) {
  const { outgoing, status } = openEventRequest(getOrigin(), TOKEN)
  outgoing.end(JSON.stringify({ type }))
  return status
}

async function createWaitingSession(tool, args) {
  const session = await host.createSession()
  await session.callTool(tool, args)
  return session
}

let host
let waiting
before(async () => {
  row.config.ingressListen = `127.0.0.1:${await findFreePort()}`
  host = await startHost({ profile: 'web', patch: [row] })
  waiting = await createWaitingSession('relay_register_waits', { waits: [{ wait_id: 'ci', expected_event: 'ci.*' }] })
})

test('a reload of the row refuses no post, finishes a request in flight, and is no gap', async () => {
  const posters = [false, true].map((keepAlive) => new EventPoster('n', getOrigin(), TOKEN, { keepAlive }))
  const { outgoing, status } = openEventRequest(getOrigin(), TOKEN)
  outgoing.write('{"type":"slow"')
  await waitUntil(() => posters.every(({ accepted }) => accepted.length > 0))
  row.config.debug = true
  host.writeConfig()
  await waitUntil(() => host.getStderr().includes('"accepted":true'))
  outgoing.end('}')
  await Promise.all(posters.map((poster) => poster.stop()))
  assert.deepEqual([await status, posters.flatMap(({ refusals }) => refusals)], [200, []])
  assert.deepEqual(listPendingNotices(host), [])
})

test('after kill -9 and a port that cannot be bound, each waiter is told once, with its timeout if it has one', async () => {
  const first = host
  const conditions = [{ event: 'deployed' }]
  const owner = await createWaitingSession('wait_for', { conditions })
  const resent = await createWaitingSession('relay_register_waits', { waits: [{ expected_event: 'resent' }] })
  const late = await createWaitingSession('relay_register_waits', { waits: [{ expected_event: 'x', timeout_s: 3600 }] })
  const lateOwner = await createWaitingSession('wait_for', { conditions, timeout_s: 3600 })
  await first.kill()
  queryStore(first, 'web', 'UPDATE waits SET deadline = deadline - 3600000')
  queryStore(
    first,
    'web',
    "UPDATE watches SET record = json_set(record, '$.deadline', record ->> 'deadline' - 3600000)",
  )
  const occupant = createServer()
    .listen(Number(new URL(getOrigin()).port), '127.0.0.1')
    .unref()
  await once(occupant, 'listening')

  host = await startHost({ profile: 'web', patch: [row], root: first.root })
  const waitForText = async ({ id }) => (await host.getSession(id).waitForRequest()).text
  for (const [session, timeoutText] of [
    [late, 'WAIT TIMEOUT'],
    [lateOwner, 'not met'],
  ]) {
    const text = await waitForText(session)
    assert.ok(text.includes(timeoutText), text)
    assert.match(text, /LISTENING GAP.*\n- Since about .* cannot be bound\.\nWaits: .*, timed out\)\./)
  }
  await once(occupant.close(), 'close')
  await waitUntil(async () => (await postEvent('resent')) === 200)
  assert.doesNotMatch(await waitForText(resent), /LISTENING GAP/)

  // This skips the delay before the wake.
  queryStore(host, 'web', 'UPDATE gap_notices SET wake_at = wake_at - 10000')
  assert.match(
    await waitForText(waiting),
    /\n- From about \S+ to \S+ The host had crashed.*\nWaits: "ci\.\*" \(wait_id "ci"\)/,
  )
  assert.match(await waitForText(owner), /\nWaits: "deployed" \(wait_for\)\./)
  assert.equal(await postEvent('ci.passed'), 200)
  await host.getSession(waiting.id).waitForRequest('ci.passed')
  assert.deepEqual(listPendingNotices(host), [])
  const sessions = [waiting, owner, late, lateOwner, resent].map(({ id }) => host.getSession(id))
  assert.deepEqual(
    (await Promise.all(sessions.map(readGapNotices))).map(({ length }) => length),
    [1, 1, 1, 1, 0],
  )
  await host.stop()
})
