import assert from 'node:assert/strict'
import { createHmac } from 'node:crypto'
import { before, test } from 'node:test'
import { gzipSync } from 'node:zlib'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'

const SECRET = 'a shared secret'
const TOKEN = 'the ingress token'
const BEARER = { authorization: `Bearer ${TOKEN}` }
const MAX_BODY_BYTES = 25 << 20

let host
/** Those of the dedicated listener and of the host's web server. */
let origins

before(async () => {
  const ingressListen = `127.0.0.1:${await findFreePort()}`
  const sources = { gh: { kind: 'github', secret: SECRET }, pay: { kind: 'stripe', secretEnv: 'UNSET_TEST_SECRET' } }
  const config = { ingressListen, ingressToken: TOKEN, sources }
  host = await startHost({ profile: 'web', patch: [{ id: 'dsh-watch-events', config }] })
  origins = [`http://${ingressListen}`, host.client.origin]
})

const registerWait = async (session, wait) =>
  JSON.parse(await session.callTool('relay_register_waits', { waits: [wait] })).waits[0]

async function waitForEvents(session) {
  const { text } = await session.waitForRequest('event_json: ')
  return JSON.parse(/^event_json: (.*)$/m.exec(text)[1]).deliveries.map(({ event }) => event)
}

async function postRequest(url, body, headers = {}) {
  const response = await fetch(url, { method: 'POST', headers, body, duplex: 'half' })
  return { status: response.status, ...(await response.json()) }
}

function postToGithub(origin, body, secret = SECRET) {
  const signature = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`
  const headers = { 'x-github-event': 'push', 'x-hub-signature-256': signature }
  return postRequest(`${origin}/api/relay/events/gh`, body, headers)
}

test('a callback answers a challenge, obeys match, keeps its query, and holds a late request for the next wait', async () => {
  const session = await host.createSession()
  const wait = { wait_id: 'job', expected_event: 'job', match: { status: 'succeeded' } }
  const { callback_url: url } = await registerWait(session, wait)
  assert.equal(await (await fetch(`${url}?hub.challenge=c1`)).text(), 'c1')
  assert.equal((await postRequest(url, '{"type":"url_verification","challenge":"c2"}')).challenge, 'c2')
  const mismatch = await postRequest(url, JSON.stringify({ status: 'processing', log: 'x'.repeat(70_000) }))
  assert.deepEqual([mismatch.status, mismatch.deliveries], [200, []])
  assert.match(mismatch.message, /still active/)

  await postRequest(`${origins[1]}${new URL(url).pathname}?run=1`, new URLSearchParams({ status: 'succeeded' }))
  assert.deepEqual(await waitForEvents(session), [{ type: 'job', body: { status: 'succeeded' }, query: { run: '1' } }])
  assert.match((await postRequest(`${url}?run=2&status=succeeded`)).message, /has ended/)
  await registerWait(session, wait)
  assert.equal((await waitForEvents(session))[0].query.run, '2')
})

test("a callback satisfies wait_for's event condition only if it matches", async () => {
  const session = await host.createSession()
  const conditions = [{ event: 'deploy', match: { status: 'done' } }]
  const [url] = /http:\S+/.exec(await session.callTool('wait_for', { conditions }))
  assert.deepEqual((await postRequest(url, '{"status":"running"}')).deliveries, [])
  await postRequest(url, '{"status":"done","id":"d-42"}')
  await session.waitForRequest('d-42')
})

test('a compressed batch is delivered whole, and its resend wakes no one', async () => {
  const session = await host.createSession()
  await registerWait(session, { expected_event: 'item', repeat: true, match: { 'changes[0].name': 'a' } })
  const events = ['a', 'b', 'a'].map((name, id) => ({ specversion: '1.0', type: 'item', id, changes: [{ name }] }))
  const ndjson = gzipSync(events.map((event) => JSON.stringify(event)).join('\n'))
  const receipt = await postRequest(`${origins[1]}/api/relay/events`, ndjson, { ...BEARER, 'content-encoding': 'gzip' })
  assert.deepEqual(
    receipt.events.map(({ deliveries }) => deliveries.length),
    [1, 0, 1],
  )
  assert.deepEqual(await waitForEvents(session), [events[0], events[2]])
  assert.equal((await postRequest(`${origins[0]}/api/relay/events`, JSON.stringify(events), BEARER)).duplicate, true)
})

test("both servers accept GitHub's largest body, and refuse one more byte", async () => {
  const session = await host.createSession()
  for (const [index, origin] of origins.entries()) {
    await registerWait(session, { expected_event: 'gh.push', match: { after: `commit${index}` } })
    // Whitespace is not stored, which keeps the unoptimised addon fast.
    const body = JSON.stringify({ log: 'x '.repeat(650_000), after: `commit${index}` }).padStart(MAX_BODY_BYTES)
    assert.equal((await postToGithub(origin, body)).status, 200)
    assert.equal((await waitForEvents(session))[0].after, `commit${index}`)
    assert.equal((await postToGithub(origin, `${body} `)).status, 413)
  }
  const chunked = ReadableStream.from(['{"type":', '"chunked"}'].map((text) => Buffer.from(text)))
  assert.equal((await postRequest(`${origins[1]}/api/relay/events`, chunked, BEARER)).status, 200)
})

test('status and doctor show the refused requests and an unset secret, and the counts outlive the host', async () => {
  for (const origin of [...origins, ...origins]) await postToGithub(origin, '{}', 'another secret')
  for (const name of ['one', 'two']) await postRequest(`${origins[0]}/api/relay/events/${name}`, '{}')
  const getCounts = async () => {
    const { rejections } = (await runCli(host, ['status', '--json'])).json
    return rejections.map(({ source, cause, count }) => `${source} ${cause} ${count}`).toSorted()
  }
  const expectedCounts = ['(unknown) unknown_source 2', 'gh too_large 2', 'gh wrong_signature 4']
  await waitUntil(async () => (await getCounts()).join() === expectedCounts.join())

  const { checks } = (await runCli(host, ['doctor', '--json'])).json
  assert.deepEqual([checks.ingress.status, checks.refusals.status, checks.sources.status], ['ok', 'warning', 'fault'])
  assert.match(checks.refusals.detail, /gh: 4 × wrong_signature, last /)
  assert.match(checks.refusals.fix, /same secret/)
  assert.match(checks.sources.detail, /^pay: .*UNSET_TEST_SECRET/)
  assert.match(
    (await runCli(host, ['status'])).stdout,
    /pay: .*UNSET_TEST_SECRET.*Refused requests.*gh: 2 × too_large/s,
  )
  await host.kill()
  assert.deepEqual(await getCounts(), expectedCounts)
})
