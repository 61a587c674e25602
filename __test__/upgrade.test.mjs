import assert from 'node:assert/strict'
import { cpSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { test } from 'node:test'
import { getSessionNotices, parseNoticeLines } from '../scripts/harness/clients/notices.mjs'
import { getStorePath } from '../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'

const FIXTURE_DIRECTORY = join(import.meta.dirname, 'fixtures', 'home-0.3.0')
const MINUTE_MS = 60_000
/** Longer than the deadline of the wait `review`, and shorter than that of `build` and than `resumeWindowMs`. */
const DOWNTIME_MS = 10 * MINUTE_MS
/** With the default of 3, later notices would wait for the token bucket to refill. */
const HOST_OPTIONS = { profile: 'web', config: { maxConsecutiveWakes: 100 } }

/** Replaces the store and the workspace files of a stopped host. Returns the callback token of the wait `build`. */
function restoreFixture(host, sessionId) {
  cpSync(join(FIXTURE_DIRECTORY, 'workspace'), host.workspace, { recursive: true })
  const statFile = (name) => statSync(join(host.workspace, name), { bigint: true })
  const baseTimeMs = Math.floor(Date.now() / MINUTE_MS) * MINUTE_MS - DOWNTIME_MS
  const placeholders = {
    session: () => sessionId,
    workspace: () => JSON.stringify(host.workspace).slice(1, -1).replaceAll("'", "''"),
    identity: (name) => `{"inode":${statFile(name).ino},"born":${statFile(name).birthtimeNs}}`,
    modified: (name) => statFile(name).mtimeNs,
    time: (offsetMs) => baseTimeMs + Number(offsetMs),
  }
  const template = readFileSync(join(FIXTURE_DIRECTORY, 'store.sql'), 'utf8')

  const storePath = getStorePath(host, 'web')
  for (const suffix of ['', '-wal', '-shm']) rmSync(storePath + suffix, { force: true })
  using database = new DatabaseSync(storePath)
  database.exec(template.replace(/\{\{(\w+):?(.*?)\}\}/g, (_, kind, argument) => placeholders[kind](argument)))
  return database.prepare("SELECT callback FROM waits WHERE id = 'build'").get().callback
}

function renameWorkspaceFile(host, oldName, newName) {
  renameSync(join(host.workspace, oldName), join(host.workspace, newName))
}

async function waitForDelivery(session, waitId) {
  const { text } = await session.waitForRequest(`"wait_ids":["${waitId}"]`)
  const { deliveries } = JSON.parse(/^event_json: (.*)$/m.exec(text)[1])
  return deliveries.find(({ wait_ids }) => wait_ids.includes(waitId))
}

test('a home written by 0.3.0 resumes its watches and waits', async (t) => {
  const stoppedHost = await startHost(HOST_OPTIONS)
  const originalSession = await stoppedHost.createSession()
  await originalSession.callTool('job_list')
  await stoppedHost.stop()
  const callbackToken = restoreFixture(stoppedHost, originalSession.id)

  appendWorkspaceFile(stoppedHost, 'logs/app.log', 'file down 1\n')
  renameWorkspaceFile(stoppedHost, 'logs/app.log.1', 'logs/app.log.2')
  renameWorkspaceFile(stoppedHost, 'logs/app.log', 'logs/app.log.1')
  appendWorkspaceFile(stoppedHost, 'logs/app.log', 'file down 2\n')
  appendWorkspaceFile(stoppedHost, 'services/api.log', 'api down 1\n')
  renameWorkspaceFile(stoppedHost, 'services/api.log', 'services/api.log.1')
  appendWorkspaceFile(stoppedHost, 'services/api.log', 'api down 2\n')
  appendWorkspaceFile(stoppedHost, 'services/web.log', 'web down\n')
  appendWorkspaceFile(stoppedHost, 'status.txt', 'poll down\n')

  const host = await startHost({ ...HOST_OPTIONS, root: stoppedHost.root })
  t.after(() => host.stop())
  const session = host.getSession(originalSession.id)
  const getLines = (label) =>
    parseNoticeLines(...getSessionNotices(session).filter((notice) => notice.startsWith(`[watch ${label} `)))
  const expectedLines = {
    file: ['file down 1', 'file down 2'],
    glob: ['api.log.1: api down 1', 'api.log: api down 2', 'web.log: web down'],
    poll: ['poll down'],
  }
  async function assertLines() {
    for (const [label, expected] of Object.entries(expectedLines)) {
      await waitUntil(() => getLines(label).length >= expected.length)
      // A glob does not order the lines of different logs.
      const normalize = (lines) => (label === 'glob' ? lines.toSorted() : lines)
      assert.deepEqual(normalize(getLines(label)), normalize(expected))
    }
  }
  async function postToHost(path, body, headers) {
    await session.waitForIdle()
    return (await fetch(host.client.origin + path, { method: 'POST', body, headers })).status
  }

  await t.test('each line written during the downtime is delivered once, with no warning', async () => {
    await assertLines()
    const statusLines = getSessionNotices(session)
      .flatMap((notice) => notice.split('\n').slice(1))
      .filter((line) => !line.startsWith('> '))
    assert.equal(statusLines.length, 3, statusLines.join('\n'))
    for (const line of statusLines) assert.match(line, /^Resumed under this job id, in place of watch-\w+\.$/)
  })

  await t.test('a deadline that passed during the downtime times out', async () => {
    const { relation, matched_waits } = await waitForDelivery(session, 'review')
    assert.deepEqual([relation, matched_waits[0].continuation.on_timeout], ['timed_out', 'Ask the user.'])
  })

  await t.test('the repeating wait wakes the session for each event that matches', async () => {
    const token = readFileSync(join(dirname(getStorePath(host, 'web')), 'ingress.token'), 'utf8').trim()
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' }
    const postEvent = (event) => postToHost('/api/relay/events', JSON.stringify(event), headers)
    assert.equal(await postEvent({ type: 'alert.cpu', service: 'db' }), 200)
    for (const type of ['alert.disk', 'alert.memory']) {
      assert.equal(await postEvent({ type, service: 'api' }), 200)
      assert.equal((await waitForDelivery(session, 'alerts')).type, type)
    }
  })

  await t.test('the callback URL wakes the session once', async () => {
    const path = `/api/relay/callback/${callbackToken}`
    assert.equal(await postToHost(path, 'built'), 200)
    const { event, matched_waits } = await waitForDelivery(session, 'build')
    assert.deepEqual(event, { type: 'build.done', body: 'built' })
    assert.equal(matched_waits[0].continuation.next_action, 'Deploy it.')
    assert.equal(await postToHost(path, 'built'), 200)
  })

  await t.test('each watch delivers later lines, and repeats no earlier line', async () => {
    appendWorkspaceFile(host, 'logs/app.log', 'file up\n')
    appendWorkspaceFile(host, 'services/db.log', 'db up\n')
    appendWorkspaceFile(host, 'status.txt', 'poll up\n')
    expectedLines.file.push('file up')
    expectedLines.glob.push('db.log: db up')
    expectedLines.poll.push('poll up')
    await assertLines()
  })
})
