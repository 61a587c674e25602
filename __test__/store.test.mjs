// The state directory: deleted, replaced, read-only, behind a symlink, and shared by two hosts.
import assert from 'node:assert/strict'
import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { before, describe, test } from 'node:test'
import { startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { getStorePath, queryStore } from '../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { createTempDirectory } from '../scripts/harness/util/scratch.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'
import { canRunProgram } from '../scripts/lib/project.mjs'

const patch = [{ id: 'dsh-watch-events', config: { ingressListen: '127.0.0.1:0' } }]
/** Root ignores file permissions, so the host runs as another user of a namespace of its own. */
const UNPRIVILEGED_LAUNCHER = process.getuid?.() === 0 ? ['unshare', '--map-user=1000', '--map-group=1000'] : []
const canDropPrivileges = UNPRIVILEGED_LAUNCHER.length === 0 || canRunProgram('unshare', ['--map-user=1000', 'true'])

const registerWait = (session, id) =>
  session.callTool('relay_register_waits', { waits: [{ wait_id: id, expected_event: id }], keep_existing: true })

const listWaits = (host) => queryStore(host, 'sdk', 'SELECT id FROM waits ORDER BY seq').flat()

async function registerAndFire(session, id) {
  const [callbackUrl] = /http:[^"]+/.exec(await registerWait(session, id))
  assert.equal((await fetch(callbackUrl, { method: 'POST', body: `${id} fired` })).status, 200)
  await session.waitForRequest(`${id} fired`)
}

test('the state directory of two running hosts', async (t) => {
  const root = createTempDirectory('host')
  mkdirSync(join(root, 'volume'))
  mkdirSync(join(root, 'home'))
  symlinkSync(join(root, 'volume'), join(root, 'home', 'dsh-watch'))
  await using host = await startHost({ root, patch })
  await using other = await startHost({ root, patch })
  const [session, otherSession] = [await host.createSession(), await other.createSession()]
  const path = getStorePath(host, 'sdk')

  await t.test('with port 0, each host receives events', async () => {
    await registerAndFire(session, 'first')
    await registerAndFire(otherSession, 'second')
  })

  await t.test('after a deletion, the store, the token and the host records are written again', async () => {
    const tokenPath = join(dirname(path), 'ingress.token')
    const token = readFileSync(tokenPath, 'utf8')
    await startWatch(session, { source: 'file', path: 'app.log' })
    renameSync(dirname(path), join(root, 'deleted'))
    rmSync(join(root, 'deleted'), { recursive: true })
    await registerWait(session, 'third')
    await registerAndFire(otherSession, 'fourth')
    assert.deepEqual(listWaits(host), ['first', 'second', 'third', 'fourth'])
    await waitUntil(() => [host, other].every(({ pid }) => existsSync(join(dirname(path), 'hosts', `${pid}.json`))))
    await waitUntil(() => existsSync(tokenPath))
    assert.equal(readFileSync(tokenPath, 'utf8'), token)
    await other.stop()
  })

  await t.test('through a symlink, the store is refused as a source, and reading it keeps its locks', async () => {
    assert.match(await session.callTool('watch', { source: 'file', path: `${path}-wal` }), /^Error: .*database/)
    for (const suffix of ['', '-shm']) await session.callTool('read', { file_path: path + suffix })
    // A connection that gets the exclusive lock deletes the write-ahead log when it closes.
    assert.throws(() => queryStore(host, 'sdk', 'PRAGMA journal_mode = DELETE'), /locked/)
  })

  await t.test('after a replacement, watches are saved again and the lost waits are reported', async () => {
    const backup = join(root, 'volume', 'backup')
    queryStore(host, 'sdk', `VACUUM INTO '${backup}'`)
    await registerWait(session, 'lost')
    await startWatch(session, { source: 'file', path: 'other.log' })
    renameSync(backup, path)
    await session.waitForRequest('The store was replaced, so these will not wake you: wait "lost".')
    await waitUntil(() => queryStore(host, 'sdk', 'SELECT 1 FROM watches').length === 2)
    await registerAndFire(session, 'fifth')
  })
})

// Each test restarts the host, and the next one uses the restarted host.
describe('a store that is unusable at boot', () => {
  let host
  before(async () => {
    host = await startHost({ profile: 'web' })
  })

  test('a store that is read-only at boot resumes its watches, and recovers', {
    skip: !canDropPrivileges,
  }, async () => {
    const { id } = await host.createSession()
    await startWatch(host.getSession(id), { source: 'file', path: 'app.log', until: 'ready' })
    await host.stop()
    const path = getStorePath(host, 'web')
    queryStore(host, 'web', 'PRAGMA wal_checkpoint(TRUNCATE)')
    chmodSync(path, 0o444)

    appendWorkspaceFile(host, 'app.log', 'ready\n')
    host = await startHost({ profile: 'web', root: host.root, launcher: UNPRIVILEGED_LAUNCHER })
    const session = host.getSession(id)
    await waitForNotice(session, 'ready')
    assert.match(await registerWait(session, 'refused'), /^Error: Nothing was registered.*readonly/)
    chmodSync(path, 0o644)
    await waitUntil(() => host.getStderr().includes('works again'))
    assert.deepEqual(queryStore(host, 'web', 'SELECT key FROM watches'), [])
    await registerAndFire(session, 'accepted')
  })

  test('the watches of a store that is refused at boot resume when it is fixed', async () => {
    const { id } = await host.createSession()
    await startWatch(host.getSession(id), { source: 'file', path: 'other.log' })
    await host.stop()
    const [[version]] = queryStore(host, 'web', 'PRAGMA user_version')
    queryStore(host, 'web', 'PRAGMA user_version = 99')

    appendWorkspaceFile(host, 'other.log', 'written meanwhile\n')
    host = await startHost({ profile: 'web', root: host.root })
    const session = host.getSession(id)
    assert.match(await registerWait(session, 'refused'), /newer dsh-watch/)
    queryStore(host, 'web', `PRAGMA user_version = ${version}`)
    await waitForNotice(session, 'written meanwhile')
  })
})
