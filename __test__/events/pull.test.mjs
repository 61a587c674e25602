import assert from 'node:assert/strict'
import { createHmac, generateKeyPairSync } from 'node:crypto'
import { globSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { getLoggedNotices } from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { GithubApi } from '../../scripts/harness/senders/github-api.mjs'
import { SvixApi } from '../../scripts/harness/senders/svix-api.mjs'

const [TOKEN, REVOKED_TOKEN, SECRET] = ['pull-api-token', 'pull-revoked-token', 'a shared secret']
const API_LATENCY_MS = 500

let host
let apis
let options
before(async () => {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 })
  apis = {
    gh: await GithubApi.start({ token: TOKEN }),
    app: await GithubApi.start({ app: { id: 42, publicKey } }),
    denied: await GithubApi.start({ token: TOKEN }),
    ingest: await SvixApi.start({ token: TOKEN, protocol: 'polling-endpoint' }),
    billing: await SvixApi.start({ token: TOKEN, protocol: 'poller' }),
  }
  apis.gh.addMessage({ title: 'history' }, { event: 'issues', time: Date.now() - 3600_000 })
  const createPull = (name, credential = { tokenEnv: 'PULL_TOKEN' }) => ({
    url: apis[name].url,
    intervalMs: 200,
    ...credential,
  })
  const sources = {
    gh: { kind: 'github', secret: SECRET, pull: createPull('gh') },
    app: { kind: 'github', pull: createPull('app', { appId: 42, privateKeyEnv: 'PULL_KEY' }) },
    denied: { kind: 'github', pull: createPull('denied', { token: REVOKED_TOKEN }) },
    ingest: { kind: 'github', pull: createPull('ingest') },
    billing: { kind: 'svix', pull: createPull('billing') },
  }
  const env = { PULL_TOKEN: TOKEN, PULL_KEY: privateKey.export({ type: 'pkcs1', format: 'pem' }) }
  options = { profile: 'web', patch: [{ id: 'dsh-watch-events', config: { sources } }], env }
  host = await startHost(options)
})

async function createWaiter(wait) {
  const session = await host.createSession()
  const result = JSON.parse(await session.callTool('relay_register_waits', { waits: [wait] }))
  return { session, result }
}

async function pushDelivery(source, guid, payload) {
  const body = JSON.stringify(payload, null, 2)
  const signature = `sha256=${createHmac('sha256', SECRET).update(body).digest('hex')}`
  const headers = { 'x-github-event': 'issues', 'x-github-delivery': guid, 'x-hub-signature-256': signature }
  const response = await fetch(`${host.client.origin}/api/relay/events/${source}`, { method: 'POST', headers, body })
  return { status: response.status, ...(await response.json()) }
}

test('an event that is both pushed and pulled is delivered once, whichever is first', async () => {
  const { session } = await createWaiter({ expected_event: 'gh.issues*', repeat: true, lookback_s: 7200 })
  assert.equal((await pushDelivery('gh', 'pushed', { title: 'pushed-first' })).duplicate, false)
  const pushed = apis.gh.addMessage({ title: 'pushed-first' }, { event: 'issues', guid: 'pushed' })
  const pulled = apis.gh.addMessage({ title: 'pulled-first' }, { event: 'issues' })
  await session.waitForRequest('pulled-first')
  assert.equal((await pushDelivery('gh', pulled.guid, { title: 'pulled-first' })).duplicate, true)
  await session.callTool('relay_cancel_waits')

  const log = getLoggedNotices(await session.readEvents()).join('\n')
  assert.deepEqual(log.match(/(?<="title":")[\w-]+/g), ['pushed-first', 'pulled-first'])
  const requestedIds = apis.gh.requests.flatMap(({ url }) => /deliveries\/(\d+)/.exec(url.pathname)?.[1] ?? [])
  assert.deepEqual([requestedIds, pushed.id === pulled.id], [[pulled.id], false])
  assert.equal((await pushDelivery('app', 'unsolicited', { title: 'unsolicited' })).status, 403)
})

test("a GitHub App's hook and both Svix protocols wake a waiter", async () => {
  const { session } = await createWaiter({ expected_event: '*', match: { marker: 1 }, repeat: true, lookback_s: 0 })
  const headers = { 'x-github-event': 'release', 'x-github-delivery': 'ingested' }
  apis.app.addMessage({ marker: 1, action: 'completed' }, { event: 'check_run' })
  apis.ingest.addMessage({ marker: 1, action: 'published' }, { headers })
  apis.billing.addMessage({ marker: 1 }, { event: 'invoice.paid' })
  for (const type of ['app.check_run.completed', 'ingest.release.published', 'billing.invoice.paid'])
    await host.model.waitForRequest(({ sessionId, text }) => sessionId === session.id && text.includes(`"${type}"`))
  await session.callTool('relay_cancel_waits')
})

test('a rejected token is reported to the operator and to a new waiter, and is never written', async () => {
  await waitUntil(() => /The source denied cannot be fetched.*HTTP 401/.test(host.getStderr()))
  const { session, result } = await createWaiter({ expected_event: 'denied.push' })
  assert.match(result.notes.join(), /HTTP 401.*`sources\.denied\.pull`/)
  await session.callTool('relay_cancel_waits')
  assert.match((await runCli(host, ['doctor', '--profile', 'web'])).stdout, /denied.*HTTP 401/)

  assert.equal(host.getStderr().match(/cannot be fetched/g).length, 1)
  const files = globSync(join(host.home, 'dsh-watch', 'web', 'state.sqlite*')).map((path) =>
    readFileSync(path, 'latin1'),
  )
  assert.doesNotMatch([host.getStderr(), ...files].join(), new RegExp(`${TOKEN}|${REVOKED_TOKEN}`))
})

test('after a downtime, an event that preceded the deadline beats the timeout of a wait and of a wait_for', async () => {
  const { session: waiter } = await createWaiter({ expected_event: 'gh.deployment', timeout_s: 3600 })
  const { session: unmatched } = await createWaiter({ expected_event: 'gh.status', timeout_s: 3600 })
  const owner = await host.createSession()
  await owner.callTool('wait_for', { conditions: [{ event: 'gh.release' }], timeout_s: 3600 })
  await host.stop()

  const deadline = Date.now()
  queryStore(host, 'web', `UPDATE waits SET deadline = ${deadline} WHERE deadline IS NOT NULL`)
  queryStore(host, 'web', `UPDATE watches SET record = json_set(record, '$.deadline', ${deadline})`)
  for (const event of ['deployment', 'release']) apis.gh.addMessage({ event }, { event, time: deadline - 2000 })
  apis.gh.addMessage({ event: 'status' }, { event: 'status', time: deadline + 1000 })
  // The timeouts are due long before the payloads arrive.
  apis.gh.beforeRequest = () => sleep(API_LATENCY_MS)
  host = await startHost({ ...options, root: host.root })

  const getFirstMessage = async ({ id }) => (await host.getSession(id).waitForRequest()).text
  assert.match(await getFirstMessage(waiter), /EXTERNAL EVENT.*gh\.deployment/s)
  assert.match(await getFirstMessage(owner), /The wait is satisfied.*gh\.release/s)
  assert.match(await getFirstMessage(unmatched), /WAIT TIMEOUT/)
  for (const { text } of host.model.requests) assert.doesNotMatch(text, /fetched only through|gap/i)
})
