import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { getStorePath } from '../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'

const LOG = '启动\nERROR 磁盘已满\n    at write (disk.js:1:1)\nfine\n'

let host
let session

before(async () => {
  host = await startHost({ profile: 'web' })
  session = await host.createSession()
})

const runVerb = (args, options) => runCli(host, args, options)
const runSlashCommand = async (line) => host.client.executeCommand(session.id, line)

test('every verb has help, and runs with no Node on the path and through dsh', async () => {
  for (const verb of ['status', 'emit', 'try', 'doctor']) {
    assert.match(
      (await runVerb([verb, '--help'], { env: { PATH: '' } })).stdout,
      /--profile.*\[default: web\].*--json/s,
    )
  }
  assert.match((await host.runDsh('plugin', '--profile', 'web', 'exec', 'dsh-watch', 'status')).stdout, /pid/)
  const { code, json } = await runVerb(['status', '--profile', 'nope', '--json'])
  assert.deepEqual([code, json.error.split(' in ')[0]], [2, 'There is no profile nope'])
})

test('try prints the notice that a real watch gives, however the file was saved', async () => {
  const job = await startWatch(session, { source: 'file', path: 'real.log', pattern: 'ERROR' })
  appendWorkspaceFile(host, 'real.log', LOG)
  const real = (await waitForNotice(session, 'ERROR')).replace(job, `watch-${'0'.repeat(16)}`)
  await session.callTool('job_kill', { job_id: job })
  assert.equal((await runVerb(['try', 'real.log', '--pattern', 'ERROR'])).stdout, `${real}\n`)
  const forms = [
    `\ufeff${LOG}`,
    LOG.replaceAll('\n', '\r\n'),
    Buffer.from(`\ufeff${LOG}`, 'utf16le'),
    LOG.replace('ERR', '\x1b[31mERR\x1b[0m'),
    LOG.trimEnd(),
  ]
  for (const input of forms) {
    const { json } = await runVerb(['try', '-i', '-p', 'error', '--json'], { input })
    assert.deepEqual(json, { notice: real.replace('real.log', 'stdin'), lines: 4, matches: 1 })
  }
  const outcomes = await Promise.all(
    [['-p', 'absent'], ['-p', '('], ['missing.log'], ['.']].map((args) => runVerb(['try', ...args])),
  )
  assert.deepEqual(
    outcomes.map(({ code }) => code),
    [1, 2, 2, 2],
  )
})

test('try replays a log by its timestamps, after a baseline', async () => {
  const formatLine = ([time, status]) => `${JSON.stringify({ time: `2027-01-02T${time}Z`, msg: 'request', status })}\n`
  appendWorkspaceFile(host, 'old.log', formatLine(['09:00:00', 504]))
  const records = [
    ['10:00:00', 200],
    ['10:10:00', 504],
    ['10:20:00', 502],
    ['10:30:00', 502],
  ]
  const options = { input: records.map(formatLine).join('') }
  const args = ['try', '--replay', '--match', '{"status": {"gte": 500}}']
  const { json } = await runVerb([...args, '--wake-on', 'new', '--baseline', 'old.log', '--json'], options)
  assert.deepEqual([json.wakes, json.notices[0].line, json.bytes], [1, 3, Buffer.byteLength(json.notices[0].text)])
  assert.match(
    (await runVerb([...args, '--min-count', '2', '--within-s', '900', '--notices'], options)).stdout,
    /^After 20m, at line 3:\n.*\nReplayed 4 lines over 30m\. Matches: 3\. Wakes: 1\. /s,
  )
  const { code, stderr } = await runVerb(args, { input: LOG })
  assert.deepEqual([code, /no line has a timestamp/.test(stderr)], [2, true])
})

test('emit wakes a wait, once for one id, and preserves a large number', async () => {
  await session.callTool('relay_register_waits', {
    waits: [{ wait_id: 'ci', expected_event: 'ci.*', match: { 'run.id': 42 } }],
  })
  const emitArgs = ['emit', 'ci.passed', 'run.id=42', '--id', 'once', '--data', '-']
  const input = Buffer.from('\ufeff{"big": 123456789012345678901234567890}\r\n', 'utf16le')
  assert.match(
    (await runVerb(emitArgs, { input })).stdout,
    new RegExp(`accepted the event .*\\nqueued for ${session.id} \\(ci\\)`),
  )
  await session.waitForRequest('123456789012345678901234567890')
  assert.equal((await runVerb([...emitArgs, '--json'], { input })).json.duplicate, true)
  assert.match((await runVerb(emitArgs, { input: '{}' })).stderr, /HTTP 409/)
  assert.match((await runVerb(['emit', 'x', '--data', '{"type":"y"}'])).stderr, /give it once/)
})

test('/watches and status list the same things, and /watches stops one without a wake', async () => {
  assert.match((await runSlashCommand('/watches')).text, /no watches and no waits/)
  const job = await startWatch(session, { source: 'file', path: 'app.log', pattern: 'ERROR', label: 'app' })
  await startWatch(session, { source: 'file', path: 'other.log' })
  await session.callTool('relay_register_waits', { waits: [{ wait_id: 'review', expected_event: 'review.done' }] })
  for (const text of [(await runSlashCommand('/watches')).text, (await runVerb(['status'])).stdout]) {
    assert.match(text, new RegExp(`${job} \\(app\\): listening.*pattern /ERROR/.*review: waiting for review.done`, 's'))
  }
  assert.match((await runSlashCommand('/watches stop watch-')).text, /matches 2 of them/)
  await session.callTool('relay_register_waits', {
    waits: [{ wait_id: 'app', expected_event: 'x' }],
    keep_existing: true,
  })
  assert.match((await runSlashCommand('/watches stop app')).text, /matches 2 of them/)
  assert.match((await runSlashCommand('/watches cancel app')).text, /Cancelled the wait app/)
  const requests = session.requests.length
  assert.match((await runSlashCommand('/watches stop app')).text, /Stopped the watch app/)
  assert.match((await runSlashCommand('/watches stop review')).text, /Cancelled the wait review/)
  const { json } = await runVerb(['status', '--json'])
  assert.deepEqual(
    [json.watches.map(({ label }) => label), json.waitCount, json.hosts[0].pid],
    [['other.log'], 0, host.pid],
  )
  assert.ok('isStanding' in json.watches[0])
  assert.ok('fates' in json.events[0])
  await session.sendPrompt('Well?')
  assert.match(
    (await session.waitForRequest('Well?')).text,
    /^(?=.*user stopped this watch)(?=.*user cancelled your wait)/s,
  )
  assert.equal(session.requests.length, requests + 1)
})

test('the doctor passes a healthy installation, and names each fault with its fix', async () => {
  const runDoctor = async (env) => (await runVerb(['doctor', '--json'], { env })).json
  const { refusals, ...otherChecks } = (await runDoctor()).checks
  // The test of `emit` reuses an id once. The doctor's own probe is not counted.
  assert.match(refusals.detail, /^\(bearer\): 1 × id_conflict[^\n]*$/)
  assert.deepEqual(
    Object.values(otherChecks).filter(({ status }) => status !== 'ok'),
    [],
  )
  assert.match((await runDoctor({ DSH_CUA_CHROME_PATH: '/nowhere' })).checks.browser.fix, /not a file/)
  writeFileSync(join(getStorePath(host, 'web'), '..', 'ingress.token'), 'another')
  assert.match((await runDoctor()).checks.ingress.detail, /token file has changed/)

  await host.kill()
  assert.match((await runVerb(['emit', 'x'])).stderr, /No host of the profile web is running/)
  assert.match((await runVerb(['status'])).stdout, /no host is running.*not running; it resumes/s)
  for (const suffix of ['', '-wal'])
    writeFileSync(getStorePath(host, 'web') + suffix, 'not a database, but long enough to be read as one')
  host = await startHost({
    profile: 'web',
    root: host.root,
    patch: [{ id: 'dsh-watch-restart', config: { graceMs: 'x' } }],
  })
  const path = join(host.profileDirectory, 'package.json')
  const manifest = JSON.parse(readFileSync(path, 'utf8'))
  manifest.dsh.profile.bundles.push('dsh-cua-preview')
  await waitUntil(async () => (await runDoctor()).checks.addon.status === 'fault')
  writeFileSync(path, JSON.stringify(manifest))
  const { code, stdout } = await runVerb(['doctor'])
  assert.equal(code, 1)
  assert.match(stdout, /FAULT +addon +These rows did not start: dsh-watch-restart/)
  assert.match(stdout, /FAULT +database .*\n +Stop dsh, move the file away/)
  assert.match(stdout, /FAULT +plugins .*\n +Run `dsh plugin --profile web remove dsh-cua-preview`/)
})
