import assert from 'node:assert/strict'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { startDaemon } from '../../scripts/harness/host/daemon.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { parseEventNumbers } from '../../scripts/harness/scenarios/event-rounds.mjs'
import { GithubApi } from '../../scripts/harness/senders/github-api.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'
import { BOOT_TIMEOUT_MS } from '../../scripts/harness/util/time.mjs'
import { resolveProjectPath } from '../../scripts/lib/project.mjs'

const ALERTS = { wait_id: 'alerts', expected_event: 'alert.*', continuation: { next_action: 'Triage it.' } }

const listReceivedNumbers = (session) => session.requests.flatMap(({ text }) => parseEventNumbers(text))
const waitForNumber = (session, number) =>
  session.waitForRequest(({ text }) => parseEventNumbers(text).includes(number))
const listWaits = async (host, profile) => (await runCli(host, ['status', '--profile', profile, '--json'])).json.waits

async function postEvent(origin, token, event) {
  const init = { method: 'POST', headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(event) }
  return await (await fetch(`${origin}/api/relay/events`, init)).json()
}

test('a daemon takes pushed and pulled events with no tool call, also those that precede its session', async () => {
  const [address, ingressToken] = [`127.0.0.1:${await findFreePort()}`, 'a-token-for-this-test']
  const postAlert = (number) => postEvent(`http://${address}`, ingressToken, { type: 'alert.firing', number })
  const api = await GithubApi.start({ token: 'pull-api-token' })
  const sources = { gh: { kind: 'github', pull: { url: api.url, token: 'pull-api-token' } } }
  const waits = [ALERTS, { expected_event: 'gh.*' }]
  const eventsRow = { id: 'dsh-watch-events', config: { ingressListen: address, ingressToken, sources, waits } }
  const first = await startHost({ profile: 'daemon', patch: [eventsRow] })
  const receipt = await waitUntil(() => postAlert(1).catch(() => undefined), { timeout: BOOT_TIMEOUT_MS })
  assert.deepEqual([receipt.state, receipt.deliveries[0].wait_ids], ['dispatched', ['alerts']])
  const { callbackUrl, isDeclared, isUnassigned } = await waitUntil(async () =>
    (await listWaits(first, 'daemon')).find((wait) => wait.id === 'alerts' && wait.callbackUrl),
  )
  assert.deepEqual([isDeclared, isUnassigned], [true, true])
  await first.kill()
  api.addMessage({ title: 'sent-while-down' }, { event: 'issues' })

  const env = { ALERT_WEBHOOK_SECRET: 'a-long-random-string' }
  const { host, session } = await startDaemon(
    { brief: 'Handle alerts.' },
    { root: first.root, patch: [eventsRow], env },
  )
  const wake = await waitForNumber(session, 1)
  // It may be in the same request.
  await waitUntil(() => session.requests.some(({ text }) => text.includes('sent-while-down')))
  assert.match(wake.text, /"next_action":"Triage it\."/)
  assert.match(JSON.stringify(wake.messages), /wait \\"alerts\\": event \\"alert\.\*\\", repeat, from the config/)
  await postAlert(2)
  await waitForNumber(session, 2)
  await fetch(callbackUrl, { method: 'POST', body: 'by callback' })
  await session.waitForRequest('by callback')
  const { stdout } = await runCli(host, ['status', '--profile', 'daemon'])
  assert.ok(stdout.includes('declared in the config') && stdout.includes(callbackUrl), stdout)
  assert.deepEqual(listReceivedNumbers(session).filter(Boolean), [1, 2])

  const recipe = readFileSync(resolveProjectPath('recipes', 'alert-triage', 'cordis.patch.yml'), 'utf8')
  writeFileSync(join(host.home, 'profiles', 'daemon', 'cordis.patch.yml'), recipe.replace('127.0.0.1:7411', address))
  await waitUntil(async () => (await listWaits(host, 'daemon')).map(({ id }) => id).join() === 'alerts')
  const alerts = [{ status: 'firing', labels: { alertname: 'DiskFull' } }]
  const body = JSON.stringify({ version: '4', receiver: 'dsh', groupKey: '{}:{}', status: 'firing', alerts })
  const init = { method: 'POST', headers: { authorization: `Bearer ${env.ALERT_WEBHOOK_SECRET}` }, body }
  await waitUntil(async () => (await fetch(`http://${address}/api/relay/events/am`, init)).ok)
  assert.match((await session.waitForRequest('DiskFull')).text, /"type":"am\.firing"/)
  assert.equal(session.requests.filter(({ text }) => text.includes('sent-while-down')).length, 1)
  await host.stop()
})

test('in the web profile an alert wakes only the last conversation, and the waits follow config edits', async () => {
  const config = { waits: [ALERTS] }
  const host = await startHost({ profile: 'web', patch: [{ id: 'dsh-watch-events', config }] })
  const tokenPath = join(host.home, 'dsh-watch', 'web', 'ingress.token')
  const token = await waitUntil(() => existsSync(tokenPath) && readFileSync(tokenPath, 'utf8').trim())
  const postAlert = (number, type = 'alert.firing') => postEvent(host.client.origin, token, { type, number })
  const [older, newer] = [await host.createSession(), await host.createSession()]
  await postAlert(1)
  await older.sendPrompt('Hello')
  assert.match((await waitForNumber(older, 1)).text, /Hello/)

  await newer.callTool('relay_register_waits', { waits: [{ expected_event: 'other' }] })
  assert.equal(JSON.parse(await newer.callTool('relay_cancel_waits')).waitCount, 1)
  assert.match(await newer.callTool('relay_cancel_waits', { wait_ids: ['alerts'] }), /^Error: .*config declares/)
  assert.match(await newer.callTool('relay_register_waits', { waits: [ALERTS] }), /^Error: .*config declares/)
  await postAlert(2)
  await waitForNumber(newer, 2)
  await newer.waitForIdle()

  await host.client.callMethod('workspace/archiveSession', { request: { sessionId: newer.id } })
  await postAlert(3)
  await waitForNumber(older, 3)

  config.waits = [ALERTS, { expected_event: 'deploy', repeats: true }]
  host.writeConfig()
  await waitUntil(() => /`waits\[1\]\.repeats` is not a known field; use .*repeat/.test(host.getStderr()))
  config.waits = [{ expected_event: 'deploy' }]
  host.writeConfig()
  await waitUntil(async () => (await listWaits(host, 'web')).map(({ id }) => id).join() === 'deploy')
  assert.deepEqual((await postAlert(4)).deliveries, [])
  await postAlert(5, 'deploy')
  await waitForNumber(older, 5)
  assert.deepEqual([older, newer].map(listReceivedNumbers), [[1, 3, 5], [2]])
  await host.stop()
})
