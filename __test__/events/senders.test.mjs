import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import { gzipSync } from 'node:zlib'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { getDeliveries, registerWaits, waitForDeliveries } from '../../scripts/harness/clients/deliveries.mjs'
import { getLoggedNotices } from '../../scripts/harness/clients/notices.mjs'
import { callPageApi } from '../../scripts/harness/clients/ui.mjs'
import { parseCallbackUrl, startWait } from '../../scripts/harness/clients/waits.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { checkPreset, createSecret, PRESET_KINDS, PRESET_SOURCES } from '../../scripts/harness/scenarios/presets.mjs'
import { createAlertBody, createStandardRequest, PRESETS } from '../../scripts/harness/senders/presets.mjs'
import { computeHmac, encryptForFeishu, signSlackBody } from '../../scripts/harness/senders/signatures.mjs'

const INGRESS_TOKEN = 'the-ingress-token'
const BEARER = { authorization: `Bearer ${INGRESS_TOKEN}` }
const ENV_SECRET = 'a-secret-from-the-environment'
const MAX_MESSAGE_BYTES = 4096

/** The tests of `PRESET_SOURCES` have those sources to themselves, because a wait also matches recent events. */
const OTHER_SOURCES = {
  hub: { kind: 'github', secret: createSecret('hub') },
  batch: { kind: 'standard-webhooks', secret: createSecret('batch') },
  pay: { kind: 'stripe', secret: createSecret('pay') },
  env: { kind: 'alertmanager', secretEnv: 'TEST_ENV_SECRET' },
  stored: { kind: 'gitlab', secretEnv: 'TEST_STORED_SECRET' },
  chinese: { kind: 'gitee', secret: '芝麻开门芝麻开门' },
  custom: {
    secret: createSecret('custom'),
    signature: '{header.Paddle-Signature}',
    signaturePrefix: 'h1=',
    timestamp: '{signature.ts}',
    signedContent: '{timestamp}:{body}',
    id: '{body.event_id}',
    type: '{body.event_type}',
    summary: 'plan: {body.data.plan}',
  },
}

let host
before(async () => {
  const sources = { ...PRESET_SOURCES, ...OTHER_SOURCES }
  const config = { sources, ingressToken: INGRESS_TOKEN, maxMessageBytes: MAX_MESSAGE_BYTES }
  const patch = [{ id: 'dsh-watch-events', config }]
  host = await startHost({
    profile: 'web',
    config: { maxConsecutiveWakes: 99 },
    patch,
    env: { TEST_ENV_SECRET: ENV_SECRET },
  })
})

const getEventsUrl = (source) => `${host.client.origin}/api/relay/events${source ? `/${source}` : ''}`

async function postRequest(url, request) {
  const response = await fetch(url, { method: 'POST', ...request })
  return { status: response.status, ...(await response.json()) }
}

const postToSource = (source, request) => postRequest(getEventsUrl(source), request)
const postWithToken = (body, headers) => postRequest(getEventsUrl(), { body, headers: { ...BEARER, ...headers } })

async function createWaitingSession(...waits) {
  const session = await host.createSession()
  await registerWaits(session, ...waits)
  return session
}

test("the harness reproduces the vectors in Slack's and Feishu's documentation", () => {
  const body = [
    'token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V',
    'channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=',
    'response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN',
    'trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c',
  ].join('&')
  assert.equal(
    signSlackBody('8f742231b10e8888abcd99yyyzzz85a5', 1531420618, body),
    'v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503',
  )
  const ciphertext = 'P37w+VZImNgPEO1RBhJ6RtKl7n6zymIbEG1pReEzghk='
  assert.equal(
    encryptForFeishu('test key', 'hello world', Buffer.from(ciphertext, 'base64').subarray(0, 16)),
    ciphertext,
  )
})

for (const kind of PRESET_KINDS) {
  test(`${kind} delivers each event once with its summary, and refuses a wrong secret`, () => checkPreset(host, kind))
}

test('the page, status and doctor count the refusal of each preset by its cause', async () => {
  const tokenKinds = ['gitlab', 'gitee', 'alertmanager', 'cloudevents']
  const expected = PRESET_KINDS.map(
    (kind) => `${kind} ${tokenKinds.includes(kind) ? 'wrong_token' : 'wrong_signature'} 1`,
  )
  const formatCounts = (rejections) => rejections.map(({ source, cause, count }) => `${source} ${cause} ${count}`)
  const rejections = await waitUntil(async () => {
    const { sources } = await callPageApi(host, { type: 'events', query: {} })
    return sources.rejections.length >= expected.length && sources.rejections
  })
  assert.deepEqual(formatCounts(rejections).toSorted(), expected.toSorted())
  assert.deepEqual((await runCli(host, ['status', '--json'])).json.rejections, rejections)
  const { refusals } = (await runCli(host, ['doctor', '--json'])).json.checks
  assert.equal(refusals.status, 'warning')
  for (const { source, cause } of rejections)
    assert.ok(refusals.detail.includes(`${source}: 1 × ${cause}`), refusals.detail)
})

test("a preset's event satisfies wait_for, whose notice has the summary", async () => {
  const session = await host.createSession()
  await startWait(session, { conditions: [{ event: 'pay.invoice.paid', match: { 'data.object.id': 'in_2' } }] })
  for (const number of [1, 2]) await postToSource('pay', PRESETS.stripe.createRequest(OTHER_SOURCES.pay.secret, number))
  const { text } = await session.waitForRequest('The wait is satisfied')
  assert.match(text, PRESETS.stripe.getSummaryPattern(2))
  assert.doesNotMatch(text, /\bin_1\b/)
})

test('a token in a header can be Chinese', async () => {
  // fetch sends each character of a header as one byte.
  const headers = { 'x-gitee-token': Buffer.from(OTHER_SOURCES.chinese.secret).toString('latin1') }
  assert.equal((await postToSource('chinese', { headers, body: '{"hook_name":"push_hooks"}' })).status, 200)
})

test('a sender that the config describes is verified, typed and deduplicated', async () => {
  const session = await createWaitingSession({ expected_event: 'custom.subscription.created' })
  const body = JSON.stringify({ event_id: 'e1', event_type: 'subscription.created', data: { plan: 'pro' } })
  function postSigned(ageSeconds) {
    const timestamp = Math.floor(Date.now() / 1000) - ageSeconds
    const signature = computeHmac(OTHER_SOURCES.custom.secret, `${timestamp}:${body}`)
    return postToSource('custom', { body, headers: { 'paddle-signature': `ts=${timestamp};h1=${signature}` } })
  }
  assert.equal((await postSigned(3600)).status, 403)
  assert.deepEqual([(await postSigned(60)).duplicate, (await postSigned(0)).duplicate], [false, true])
  assert.equal((await waitForDeliveries(session))[0].summary, 'plan: pro')
})

test('secretEnv reads the environment, and its value is masked', async () => {
  const session = await createWaitingSession({ expected_event: 'env.firing' })
  await postToSource('env', { body: createAlertBody(ENV_SECRET), headers: { authorization: `Bearer ${ENV_SECRET}` } })
  assert.match((await waitForDeliveries(session))[0].summary, /Disk .*masked.* is full/)
  assert.ok(!JSON.stringify(session.requests).includes(ENV_SECRET))
})

test("secretEnv follows the host's credential with no restart, and its source gets 503 while there is none", async () => {
  const postEvent = async (secret) => (await postToSource('stored', PRESETS.gitlab.createRequest(secret, 1))).status
  const writeCredential = (secret) =>
    writeFileSync(join(host.home, '.credentials.yaml'), `version: 1\nrefs:\n  TEST_STORED_SECRET: ${secret}\n`, {
      mode: 0o600,
    })
  assert.equal(await postEvent('the-first-secret'), 503)
  await waitUntil(() => /sources\.stored\.secretEnv.*TEST_STORED_SECRET/.test(host.getStderr()))
  for (const secret of ['the-first-secret', 'the-second-secret']) {
    writeCredential(secret)
    await waitUntil(async () => (await postEvent(secret)) === 200, { interval: 100 })
  }
  assert.equal(await postEvent('the-first-secret'), 403)
})

test('an array, NDJSON, gzip and text/plain are accepted with the token, from a signed source and by a callback', async () => {
  const ENCODINGS = {
    array: (event) => [JSON.stringify([event]), { 'content-type': 'application/json' }],
    ndjson: (event) => [`${JSON.stringify(event)}\n`, { 'content-type': 'application/x-ndjson' }],
    gzip: (event) => [
      gzipSync(JSON.stringify(event)),
      { 'content-type': 'application/json', 'content-encoding': 'gzip' },
    ],
    text: (event) => [JSON.stringify(event), { 'content-type': 'text/plain' }],
  }
  const session = await host.createSession()
  const waits = ['row', 'batch.row', 'called'].map((type) => ({ expected_event: type, repeat: true }))
  const [, , { callback_url: callbackUrl }] = await registerWaits(session, ...waits)
  const expectedTypes = []
  for (const [name, encode] of Object.entries(ENCODINGS)) {
    const [body, headers] = encode({ type: 'row', name })
    const timestamp = Math.floor(Date.now() / 1000)
    const key = Buffer.from(OTHER_SOURCES.batch.secret.replace('whsec_', ''), 'base64')
    const signature = computeHmac(
      key,
      Buffer.concat([Buffer.from(`${name}.${timestamp}.`), Buffer.from(body)]),
      'base64',
    )
    const signed = { 'webhook-id': name, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` }
    const receipts = [
      await postWithToken(body, headers),
      await postToSource('batch', { body, headers: { ...headers, ...signed } }),
      await postRequest(callbackUrl, { body, headers }),
    ]
    for (const receipt of receipts) assert.equal(receipt.deliveries?.length, 1, `${name}: ${JSON.stringify(receipt)}`)
    expectedTypes.push(...waits.map(({ expected_event: type }) => type))
    // One encoding at a time, so that no delivery is left out of its message.
    const deliveries = (await waitForDeliveries(session, expectedTypes.length)).slice(-waits.length)
    for (const { event } of deliveries) assert.ok(JSON.stringify(event).includes(`"name":"${name}"`))
  }
  assert.deepEqual(
    getDeliveries(session).map(({ type }) => type),
    expectedTypes,
  )
})

test('each item of a signed array is an event, which the paths changes[0].name and $.x match', async () => {
  const match = { 'changes[0].name': 'status', '$.x': 1 }
  const session = await createWaitingSession({ expected_event: 'batch.changed', match, repeat: true })
  const items = [
    ['status', 1],
    ['owner', 1],
    ['status', 2],
    ['status', 1],
  ].map(([name, x], index) => ({ type: 'changed', index, x, changes: [{ name }] }))
  const postItems = () => postToSource('batch', createStandardRequest(OTHER_SOURCES.batch.secret, 'svix', 'm1', items))
  assert.deepEqual([(await postItems()).duplicate, (await postItems()).duplicate], [false, true])
  assert.deepEqual(
    (await waitForDeliveries(session, 2)).map(({ event }) => event.index),
    [0, 3],
  )
})

test("Alertmanager's body is accepted with the ingress token", async () => {
  const session = await createWaitingSession({ expected_event: 'alertmanager.firing', lookback_s: 0 })
  assert.equal((await postWithToken(createAlertBody(7))).status, 200)
  assert.match(JSON.stringify(await waitForDeliveries(session)), /Disk 7 is full/)
})

test('a 70 kB callback body wakes wait_for, with its query', async () => {
  const session = await host.createSession()
  const url = parseCallbackUrl((await startWait(session, { conditions: [{ event: 'job.ended' }] })).text)
  const body = JSON.stringify({ log: 'line\n'.repeat(12_000), error: 'out of memory' })
  assert.equal((await postRequest(`${url}?status=failed`, { body })).status, 200)
  const { text } = await session.waitForRequest('The wait is satisfied')
  for (const expected of ['out of memory', '"status":"failed"']) assert.ok(text.includes(expected), text)
})

test('a GitHub push of 25 MB is delivered with its summary, and is readable in full', async () => {
  const session = await createWaitingSession({ expected_event: 'hub.push', match: { after: 'ab12' } })
  const paths = Array.from({ length: 250 }, (_, index) => `vendor/generated/directory/module-${1000 + index}.js`)
  const commits = Array.from({ length: 2300 }, (_, index) => ({ id: `c${index}`, added: paths }))
  const body = JSON.stringify({ commits, ref: 'refs/heads/main', after: 'ab12' })
  assert.ok(body.length > 25_000_000)
  const signature = `sha256=${computeHmac(OTHER_SOURCES.hub.secret, body)}`
  const headers = { 'x-github-event': 'push', 'x-github-delivery': 'large', 'x-hub-signature-256': signature }
  assert.equal((await postToSource('hub', { body, headers })).status, 200)
  const [{ summary, full_event_path: path }] = await waitForDeliveries(session)
  assert.match(summary, /refs\/heads\/main.*ab12/)
  assert.ok(JSON.stringify(JSON.parse(readFileSync(path, 'utf8'))) === body, 'The saved event differs from the body.')
})

test('three 500-byte names and two waits stay within maxMessageBytes', async () => {
  const [type, source, event_id] = ['t', 's', 'e'].map((letter) => letter.repeat(500))
  const waits = ['a', 'b'].map((wait_id) => ({
    wait_id,
    expected_event: type,
    continuation: { next_action: 'n'.repeat(900) },
  }))
  const session = await createWaitingSession(...waits)
  await postWithToken(JSON.stringify({ type, source, event_id, text: 'x '.repeat(4000) }))
  assert.deepEqual((await waitForDeliveries(session))[0].wait_ids, ['a', 'b'])
  const [message] = getLoggedNotices(await session.readEvents())
  assert.ok(Buffer.byteLength(message) <= MAX_MESSAGE_BYTES, `The message has ${Buffer.byteLength(message)} bytes.`)
})
