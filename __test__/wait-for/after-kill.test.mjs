import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { getLoggedNotices, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import {
  parseCallbackUrl,
  parseConditionStates,
  startBashJob,
  startWait,
  waitUntilMet,
} from '../../scripts/harness/clients/waits.mjs'
import { waitUntil } from '../../scripts/harness/index.mjs'
import { describeSharedRestart } from '../../scripts/harness/scenarios/shared-restart.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

const ISO_TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/

async function startSessionWait(host, args) {
  const session = await host.createSession()
  return { id: session.id, ...(await startWait(session, args)) }
}

/** Resolves to the last notice of the session's wait, after asserting that the log has no other. */
async function waitForOnlyOutcome(host, id) {
  const session = host.getSession(id)
  const notice = await waitForNotice(session, '\n1. ')
  await session.waitForIdle()
  const outcomes = getLoggedNotices(await session.readEvents()).filter((text) => parseConditionStates(text).length > 0)
  assert.deepEqual(outcomes, [notice])
  return notice
}

async function* verifyProgressIsKept(first) {
  const conditions = [{ path: 'transient' }, { path: 'last' }, { event: 'release' }]
  const { id, job, text } = await startSessionWait(first, { conditions, timeout_s: 3600, note: 'then publish' })
  appendWorkspaceFile(first, 'transient', '')
  await waitUntilMet(first, job, 0)
  rmSync(join(first.workspace, 'transient'))
  yield
  const host = yield
  const session = host.getSession(id)
  await waitUntil(async () => (await session.readEvents()).filter(({ type }) => type === 'job/registered').length === 2)
  assert.deepEqual(session.requests, [])
  await session.sendPrompt('Still waiting?')
  assert.ok((await session.waitForRequest('Still waiting?')).context.includes(`times out at ${ISO_TIME.exec(text)[0]}`))

  assert.equal((await fetch(host.client.origin + parseCallbackUrl(text).pathname, { method: 'POST' })).status, 200)
  appendWorkspaceFile(host, 'last', '')
  const notice = await waitForOnlyOutcome(host, id)
  assert.deepEqual(parseConditionStates(notice), Array(3).fill('met'))
  assert.match(notice, /Your note: then publish/)
}

async function* verifyChangesDuringDowntime(first) {
  using child = spawn('cat', { stdio: ['pipe', 'ignore', 'ignore'] })
  const server = createServer((_, response) => response.end()).unref()
  const port = await findFreePort()
  appendWorkspaceFile(first, 'edited', 'old')
  const conditions = [
    { path: 'edited', state: 'changed' },
    { pid: child.pid },
    { port },
    { url: `http://127.0.0.1:${port}/` },
    { command: 'grep -q new edited' },
  ]
  const { id } = await startSessionWait(first, { conditions })
  yield
  appendWorkspaceFile(first, 'edited', 'new')
  child.kill()
  await Promise.all([once(child, 'exit'), once(server.listen(port, '127.0.0.1'), 'listening')])
  assert.deepEqual(parseConditionStates(await waitForOnlyOutcome(yield, id)), Array(5).fill('met'))
}

async function* verifyLostJob(first) {
  const session = await first.createSession()
  await startWait(session, { conditions: [{ job_id: await startBashJob(session, 'sleep 600') }, { path: 'never' }] })
  yield
  const notice = await waitForOnlyOutcome(yield, session.id)
  assert.deepEqual(parseConditionStates(notice), ['impossible', 'not met'])
  assert.match(notice, /a host restart.*outcome is unknown/)
}

async function* verifyResumedWatch(first) {
  const session = await first.createSession()
  const job = await startWatch(session, { source: 'file', path: 'build.log', until: 'DONE' })
  await startWait(session, { conditions: [{ job_id: job }] })
  yield
  appendWorkspaceFile(first, 'build.log', 'DONE\n')
  assert.deepEqual(parseConditionStates(await waitForOnlyOutcome(yield, session.id)), ['met'])
}

async function* verifyEventAfterLongDowntime(first) {
  const { id, text } = await startSessionWait(first, { conditions: [{ event: 'review' }] })
  yield
  queryStore(first, 'web', `UPDATE watches SET alive_at = alive_at - 90000000 WHERE session = '${id}'`)
  const host = yield
  await fetch(host.client.origin + parseCallbackUrl(text).pathname, { method: 'POST', body: 'approved' })
  assert.match(await waitForOnlyOutcome(host, id), /1\. met: .*approved/s)
}

async function* verifyPassedTimes(first) {
  const conditions = [{ after_s: 3 }, { path: 'never' }]
  const { id, text } = await startSessionWait(first, { conditions, timeout_s: 4 })
  yield
  await waitUntil(() => Date.now() > Date.parse(ISO_TIME.exec(text)[0]))
  const notice = await waitForOnlyOutcome(yield, id)
  assert.match(notice, /timed out/)
  assert.deepEqual(parseConditionStates(notice), ['met', 'not met'])
  assert.ok(notice.includes(`reached at ${/due at (\S+Z)/.exec(text)[1]}`), notice)
}

describeSharedRestart('wait_for after kill -9', (host) => host.kill(), {
  'the deadline, the callback URL and the conditions met so far are kept': verifyProgressIsKept,
  'conditions that became true during the downtime are met': verifyChangesDuringDowntime,
  'a job that the kill ended is reported as impossible': verifyLostJob,
  'a watch is still awaited under its new job id': verifyResumedWatch,
  'an event wakes its session after a downtime longer than resumeWindowMs': verifyEventAfterLongDowntime,
  // Last, so that the host is killed before these times.
  'after_s and timeout_s count from the call': verifyPassedTimes,
})
