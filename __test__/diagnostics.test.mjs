import assert from 'node:assert/strict'
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { getStorePath, queryStore } from '../scripts/harness/clients/store.mjs'
import { startHost } from '../scripts/harness/index.mjs'
import { getPluginUrl } from './plugins/index.mjs'

const SECRET = 'hunter2hunter2'

const getStatePath = (host, name) => join(dirname(getStorePath(host, 'web')), name)

test('DSH_WATCH_LOG records discarded errors in a private file, without secrets', async () => {
  const host = await startHost({
    profile: 'web',
    env: { DSH_WATCH_LOG: 'debug' },
    plugins: [getPluginUrl('policy')],
    patch: [{ id: 'dsh-watch-events', config: { sources: { gh: { kind: 'github', secret: SECRET } } } }],
  })
  const session = await host.createSession()
  const listWatches = () => host.client.executeCommand(session.id, '/watches')

  assert.match(
    await session.callTool('watch', { source: 'command', command: `guarded ${SECRET}` }),
    /denied by the guard/,
  )
  await startWatch(session, { source: 'command', command: `echo password=${SECRET}` })
  await waitForNotice(session, '> password=[webhook secret masked')

  const registered = await session.callTool('relay_register_waits', { waits: [{ expected_event: 'done' }] })
  const [callbackUrl, callbackToken] = /http:[^"]+\/callback\/([^"]+)/.exec(registered)
  const token = readFileSync(getStatePath(host, 'ingress.token'), 'utf8').trim()
  const postEvent = async (url, body, headers) => (await fetch(url, { method: 'POST', body, headers })).status
  const eventsUrl = `${host.client.origin}/api/relay/events`
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` }
  assert.equal(await postEvent(eventsUrl, `{"type": ${SECRET}}`, headers), 400)
  assert.equal(await postEvent(eventsUrl, '{}', { ...headers, authorization: `Bearer ${SECRET}` }), 403)
  assert.equal(await postEvent(callbackUrl, `{"password": "${SECRET}"}`, headers), 200)
  await session.waitForRequest('event_json: ')

  await session.callTool('relay_register_waits', { waits: [{ expected_event: 'later' }] })
  queryStore(host, 'web', `UPDATE waits SET card = '"${SECRET}"'`)
  writeFileSync(getStatePath(host, 'hosts/1.json'), 'not JSON')
  await listWatches()
  await host.stop()

  const path = getStatePath(host, 'diagnostic.log')
  const log = readFileSync(path, 'utf8')
  assert.match(log, /DEBUG .* row started row="dsh-watch-events"/)
  assert.match(log, /WARN .* host call failed method="checkToolCall"/)
  assert.match(log, /WARN .* store query failed location=src\/control\//)
  assert.match(log, /WARN .* failed to parse a host record location=src\/control\//)
  assert.deepEqual(
    [SECRET, token, callbackToken].filter((secret) => log.includes(secret)),
    [],
  )
  assert.equal(statSync(path).mode & 0o777, 0o600)
})

test('an invalid DSH_WATCH_LOG is reported, and no log is written', async () => {
  const host = await startHost({ profile: 'web', env: { DSH_WATCH_LOG: 'loud' } })
  await host.stop()
  assert.match(host.getStderr(), /DSH_WATCH_LOG=loud is not a log level.*use warn or debug/)
  assert.equal(existsSync(getStatePath(host, 'diagnostic.log')), false)
})
