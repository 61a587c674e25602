import assert from 'node:assert/strict'
import { generateKeyPairSync, randomBytes } from 'node:crypto'
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { before, test } from 'node:test'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { getStorePath } from '../scripts/harness/clients/store.mjs'
import { callPageApi } from '../scripts/harness/clients/ui.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'

// Generated, so that the repository has no token for a secret scanner to report.
const generateHex = (length) => randomBytes(length / 2).toString('hex')
const [TOKEN, PASSWORD, CREDENTIAL] = [`ghp_${generateHex(36)}`, `p${generateHex(12)}`, generateHex(40)]
const [API_KEY, INGRESS_TOKEN, WEBHOOK_SECRET] = [generateHex(32), generateHex(32), generateHex(32)]
const PRIVATE_KEY = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({
  type: 'pkcs8',
  format: 'pem',
})
const KEY_LINES = PRIVATE_KEY.split('\n').filter((line) => line.length === 64)

let host
let secrets
let logText
before(async () => {
  const config = { ingressToken: INGRESS_TOKEN, sources: { gh: { kind: 'github', secret: WEBHOOK_SECRET } } }
  host = await startHost({
    profile: 'web',
    env: { DEEPSEEK_API_KEY: API_KEY, DSH_WATCH_LOG: 'debug' },
    patch: [{ id: 'dsh-watch-events', config }],
  })
  const knownValues = [API_KEY, INGRESS_TOKEN, WEBHOOK_SECRET, new URL(host.client.loginUrl).searchParams.get('token')]
  secrets = [TOKEN, PASSWORD, CREDENTIAL, ...knownValues, ...KEY_LINES]
  logText = [
    `ERROR push with ${TOKEN} to postgres://app:${PASSWORD}@db/shop`,
    `ERROR > Authorization: Bearer ${CREDENTIAL}`,
    `ERROR ${knownValues.join(' ')}`,
    PRIVATE_KEY,
  ].join('\n')
  writeFileSync(join(host.workspace, 'output.txt'), logText)
})

const findSecrets = (text) => secrets.filter((secret) => text.includes(secret))

async function assertNoSecrets(session) {
  await session.waitForIdle()
  assert.deepEqual(findSecrets(JSON.stringify(session.requests)), [], 'model requests')
  const entries = readdirSync(dirname(getStorePath(host, 'web')), { recursive: true, withFileTypes: true })
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name))
  assert.ok(paths.includes(`${getStorePath(host, 'web')}-wal`))
  for (const path of paths) assert.deepEqual(findSecrets(readFileSync(path, 'latin1')), [], path)
}

test("a failed command's notice, job output and history are masked", async () => {
  const session = await host.createSession()
  const job = await startWatch(session, { source: 'command', command: 'cat output.txt; exit 3', exit_only: true })
  const notice = await waitForNotice(session, 'ERROR')
  assert.match(
    notice,
    /with \[GitHub token masked by dsh-watch\] to postgres:\/\/app:\[password masked by dsh-watch\]@db/,
  )
  assert.match(await session.callTool('job_output', { job_id: job }), /\[private key masked by dsh-watch\]/)
  assert.match(await session.callTool('watch_search', { job_id: job, pattern: 'ERROR' }), /dsh credential masked/)
  await assertNoSecrets(session)
})

test('a pattern matches the unmasked line, and last lines and first runs are masked', async () => {
  const session = await host.createSession()
  const path = join(host.workspace, 'app.log')
  writeFileSync(path, '')
  await startWatch(session, { source: 'file', path, pattern: 'ghp_[0-9a-f]+', context: 10 })
  appendFileSync(path, logText)
  assert.match(await waitForNotice(session, 'ERROR push'), /GitHub token masked/)
  assert.match(await session.callTool('watch', { source: 'file', path, until: 'ERROR push' }), /GitHub token masked/)

  await startWatch(session, { source: 'command', command: 'head -n 9 output.txt; exit 3', pattern: 'absent' })
  assert.match(await waitForNotice(session, 'code 3'), /private key masked/)
  const pollArguments = { source: 'command', command: 'cat output.txt', every_s: 600 }
  assert.match(await session.callTool('watch', pollArguments), /password masked/)

  assert.deepEqual(findSecrets(JSON.stringify(await callPageApi(host, { type: 'watches' }))), [])
  const { stdout } = await runCli(host, ['try', '--pattern', 'push', 'output.txt'])
  assert.match(stdout, /GitHub token masked/)
  await assertNoSecrets(session)
})

test('an event is masked, and a callback URL in it stays usable', async () => {
  const session = await host.createSession()
  const waits = [{ expected_event: 'deploy' }, { expected_event: 'done' }]
  const registration = await session.callTool('relay_register_waits', { waits })
  const callbackUrl = registration.match(/http:[^"]+\/callback\/[^"]+/g)[1]
  const event = { type: 'deploy', source_event_id: TOKEN, log: logText, callbackUrl }
  const postEvent = async () => {
    const headers = { authorization: `Bearer ${INGRESS_TOKEN}`, 'content-type': 'application/json' }
    const options = { method: 'POST', headers, body: JSON.stringify(event) }
    return (await fetch(`${host.client.origin}/api/relay/events`, options)).json()
  }
  assert.deepEqual([(await postEvent()).duplicate, (await postEvent()).duplicate], [false, true])
  const { text } = await session.waitForRequest('event_json: ')
  const [{ event: delivered }] = JSON.parse(/^event_json: (.*)$/m.exec(text)[1]).deliveries
  assert.match(delivered.log, /\[ingress token masked by dsh-watch\] \[webhook secret masked by dsh-watch\]/)

  assert.equal((await fetch(delivered.callbackUrl, { method: 'POST', body: `key ${TOKEN}` })).status, 200)
  await session.waitForRequest('key [GitHub token masked by dsh-watch]')
  await assertNoSecrets(session)
})

test('maskSecrets: false disables masking', async () => {
  const session = await host.createSession()
  host.writeConfig({ maskSecrets: false })
  const pollArguments = { source: 'command', command: 'cat output.txt', every_s: 600, until: 'push' }
  await waitUntil(async () => (await session.callTool('watch', pollArguments)).includes(TOKEN))
})
