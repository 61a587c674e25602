// Fault injection: a full disk, a locked or corrupt store, no inotify watches, clock jumps and model errors.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { getLoggedNotices, parseNoticeLines, startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { getStorePath, openDatabase, queryStore } from '../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { findFreePort } from '../scripts/harness/util/ports.mjs'
import { createTempDirectory } from '../scripts/harness/util/scratch.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'
import { canRunProgram } from '../scripts/lib/project.mjs'

/** Runs `script` first, in namespaces of the host's own, so that nothing else on the machine is touched. */
const createIsolatedLauncher = (script) => [
  'unshare',
  '--map-root-user',
  '--mount',
  'sh',
  '-c',
  `${script} && exec "$@"`,
  'sh',
]
const needsNamespaces = { skip: !canRunProgram('unshare', ['-rm', 'true']) && 'this machine has no user namespaces' }

/** A host whose agent watches app.log and waits for every `tick`. */
async function startWatchingHost(options) {
  const ingress = { ingressToken: 'token', ingressListen: `127.0.0.1:${await findFreePort()}` }
  const config = { maxConsecutiveWakes: 100 }
  const host = await startHost({ config, patch: [{ id: 'dsh-watch-events', config: ingress }], ...options })
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'app.log' })
  const registrationResult = await session.callTool('relay_register_waits', {
    waits: [{ expected_event: 'tick', repeat: true }],
  })

  async function postEvent(id) {
    const request = { method: 'POST', headers: { authorization: 'Bearer token', 'content-type': 'application/json' } }
    const body = JSON.stringify({ type: 'tick', source_event_id: id })
    return (await fetch(`http://${ingress.ingressListen}/api/relay/events`, { ...request, body })).status
  }
  async function appendAndWait(line) {
    appendWorkspaceFile(host, 'app.log', `${line}\n`)
    await waitForNotice(session, line)
  }
  /** Stops the host. Resolves to the lines and the events in the session's log. */
  async function stopAndReadLog() {
    await session.waitForIdle()
    await host.stop()
    const notices = getLoggedNotices(await session.readEvents())
    const events = [...notices.join().matchAll(/"source_event_id":"(\w+)"/g)].map(([, id]) => id)
    return { lines: parseNoticeLines(...notices), events }
  }
  return { host, session, registrationResult, postEvent, appendAndWait, stopAndReadLog }
}

async function assertRecovery({ host, session, postEvent, appendAndWait, stopAndReadLog }, cause, clearFault) {
  await appendAndWait('during')
  assert.equal(await postEvent('resent'), 503)
  await waitUntil(() => cause.test(host.getStderr()))
  await clearFault()
  assert.equal(await postEvent('resent'), 200)
  await session.waitForRequest('resent')
  await appendAndWait('afterwards')
  assert.deepEqual(await stopAndReadLog(), { lines: ['during', 'afterwards'], events: ['resent'] })
}

test('on a full disk lines are delivered and events rejected, until space is freed', needsNamespaces, async () => {
  const directory = '"$DSH_HOME/dsh-watch"'
  const harness = await startWatchingHost({
    launcher: createIsolatedLauncher(`mkdir ${directory} && mount -t tmpfs -o size=2m none ${directory}`),
  })
  const paddingPath = join(`/proc/${harness.host.pid}/root`, harness.host.home, 'dsh-watch', 'padding')
  assert.throws(() => writeFileSync(paddingPath, Buffer.alloc(3_000_000)), { code: 'ENOSPC' })
  await assertRecovery(harness, /disk is full/, () => rmSync(paddingPath))
})

test('while the store is locked lines are delivered and events rejected, until it is unlocked', async () => {
  const harness = await startWatchingHost()
  using database = openDatabase(getStorePath(harness.host, 'sdk'))
  database.exec('BEGIN IMMEDIATE')
  await assertRecovery(harness, /locked\. End the program/, () => database.close())
})

test('with a corrupt store lines are delivered, and waits and events are rejected with the cause', async () => {
  const first = await startWatchingHost()
  await first.stopAndReadLog()
  const path = getStorePath(first.host, 'sdk')
  queryStore(first.host, 'sdk', 'VACUUM')
  const damaged = readFileSync(path).fill(0xab, 8192, 20_000)
  writeFileSync(path, damaged)

  const { registrationResult, postEvent, appendAndWait, stopAndReadLog } = await startWatchingHost({
    root: first.host.root,
  })
  assert.match(
    registrationResult,
    /^Error: Nothing was registered\. The store .* cannot be used.*Stop dsh, move the file away/,
  )
  assert.equal(await postEvent('refused'), 503)
  await appendAndWait('still delivered')
  assert.deepEqual(await stopAndReadLog(), { lines: ['still delivered'], events: [] })
  assert.ok(readFileSync(path).equals(damaged))
})

test('with no inotify watches left, a file and a glob are still followed', needsNamespaces, async () => {
  const { host, session, appendAndWait } = await startWatchingHost({
    launcher: createIsolatedLauncher('echo 0 > /proc/sys/user/max_inotify_watches'),
  })
  await startWatch(session, { source: 'file', path: '*.txt' })
  await appendAndWait('first')
  renameSync(join(host.workspace, 'app.log'), join(host.workspace, 'app.log.1'))
  await appendAndWait('rotated')
  appendWorkspaceFile(host, 'new.txt', 'by glob\n')
  await waitForNotice(session, 'by glob')
  const descriptors = `/proc/${host.pid}/fdinfo`
  const grep = ['-qs', '^inotify', ...readdirSync(descriptors).map((name) => join(descriptors, name))]
  assert.ok(!canRunProgram('grep', grep))
  await host.stop()
})

test('when the clock jumps either way, timeouts still fire and nothing is lost or repeated', async () => {
  const clock = join(createTempDirectory('clock'), 'offset')
  function setClock(offset) {
    writeFileSync(`${clock}.next`, offset)
    renameSync(`${clock}.next`, clock)
  }
  setClock('+0')
  const env = {
    LD_PRELOAD: execFileSync('faketime', ['-m', 'now', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim(),
    FAKETIME_TIMESTAMP_FILE: clock,
    FAKETIME_CACHE_DURATION: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    FAKETIME_FORCE_MONOTONIC_FIX: '0',
    NO_FAKE_STAT: '1',
  }
  // On a second boot, which has a downtime to account for.
  const first = await startWatchingHost()
  await first.stopAndReadLog()
  const { host, session, postEvent, appendAndWait, stopAndReadLog } = await startWatchingHost({
    env,
    root: first.host.root,
  })
  for (const [offset, seconds, name] of [
    ['+3d', 172_800, 'forward'],
    ['-3d', 4, 'back'],
  ]) {
    const waits = [name, 'distant'].map((id) => ({ wait_id: id, expected_event: 'never', timeout_s: seconds }))
    waits[1].timeout_s += 172_800
    await session.callTool('relay_register_waits', { waits, keep_existing: true })
    await startWatch(session, { source: 'file', path: `${name}.txt`, timeout_s: seconds, label: name })
    setClock(offset)
    await host.model.waitForRequest(new RegExp(`WAIT TIMEOUT.*"${name}"`, 's'))
    // Without input, a watch checks the clock only every 30 s.
    if (name === 'forward') appendWorkspaceFile(host, 'forward.txt', '\n')
    await host.model.waitForRequest(new RegExp(`watch ${name} .*timeout_s`, 's'))
    await appendAndWait(name)
    assert.equal(await postEvent(name), 200)
    await session.waitForRequest(`"source_event_id":"${name}"`)
  }
  setClock('+3d')
  await session.callTool('relay_register_waits', {
    waits: [{ expected_event: 'never', timeout_s: 2 }],
    keep_existing: true,
  })
  await waitUntil(() => session.requests.filter(({ text }) => text.includes('WAIT TIMEOUT')).length === 3)
  assert.match(await session.callTool('relay_cancel_waits', { wait_ids: ['distant'] }), /"distant"/)
  assert.deepEqual(await stopAndReadLog(), { lines: ['forward', 'back'], events: ['forward', 'back'] })
  const notices = getLoggedNotices(await session.readEvents())
  assert.ok(notices.every((text) => !/WAIT TIMEOUT.*distant/s.test(text)))
  assert.ok(notices.some((text) => /LISTENING GAP.*clock was set forward.*"distant"/s.test(text)))
})

test('an event whose turn fails with a model error is retried, and is in the log once', async () => {
  const { host, session, postEvent, stopAndReadLog } = await startWatchingHost()
  const endOutage = host.model.addResponder(() => ({ status: 402, message: 'Insufficient balance' }))
  const before = session.requests.length
  assert.equal(await postEvent('during'), 200)
  await waitUntil(() => session.requests.length >= before + 2)
  await session.waitForIdle()
  endOutage()
  const failed = session.requests.length
  await waitUntil(() => session.requests.length > failed)
  assert.match(JSON.stringify(session.requests.at(-1).messages), /during/)
  assert.deepEqual((await stopAndReadLog()).events, ['during'])
})
