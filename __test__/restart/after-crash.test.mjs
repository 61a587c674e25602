import assert from 'node:assert/strict'
import { test } from 'node:test'
import { getLoggedNotices } from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { startDaemon } from '../../scripts/harness/host/daemon.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const CRASH_MESSAGE = 'The host crashed'
const plugins = [getPluginUrl('faults')]
const queryOpenTurns = (host, profile) => queryStore(host, profile, 'SELECT session FROM open_turns ORDER BY 1').flat()

test('after a crash, only a recent turn that the user did not cancel is continued', async () => {
  const first = await startHost({ profile: 'web', plugins })
  const [interrupted, stopped, old] = await Promise.all([1, 2, 3].map(() => first.createSession()))
  for (const session of [interrupted, stopped, old]) {
    await session.sendPrompt('CALL hang {}')
    await waitUntil(async () => (await session.readEvents()).some(({ type }) => type === 'tool/call'))
  }
  await first.client.callMethod('session/cancel', { request: { sessionId: stopped.id } })
  await waitUntil(() => queryOpenTurns(first, 'web').join() === [interrupted.id, old.id].sort().join())
  await first.kill()
  queryStore(first, 'web', `UPDATE open_turns SET alive_at = alive_at - 7300000 WHERE session = '${old.id}'`)

  const host = await startHost({ profile: 'web', plugins, root: first.root })
  assert.match(
    (await host.getSession(interrupted.id).waitForRequest(CRASH_MESSAGE)).text,
    /last call to hang is unknown/,
  )
  for (const { id } of [stopped, old]) {
    const session = await host.getSession(id).resume()
    await session.callTool('job_list')
    assert.deepEqual(getLoggedNotices(await session.readEvents()), [])
  }

  // A clean stop leaves no open turn.
  await host.getSession(interrupted.id).holdRequest()
  await host.stop()
  assert.deepEqual(queryOpenTurns(host, 'web'), [])
})

test('a turn that keeps crashing the host is continued three times', async () => {
  const config = { autoArm: [{ source: 'file', path: 'app.log' }] }
  const options = { plugins, config, respond: ({ text }) => (text.includes('> alive') ? 'ok' : { tool: 'reject' }) }
  let root
  for (let boot = 0; boot < 4; boot++) {
    const { host } = await startDaemon({ brief: 'Work.' }, { ...options, root })
    assert.equal((await host.exited).code, 1)
    root = host.root
  }
  const { host, session } = await startDaemon({ brief: 'Work.' }, { ...options, root })
  appendWorkspaceFile(host, 'app.log', 'alive\n')
  await session.waitForRequest('> alive')
  await host.stop()
  assert.equal(getLoggedNotices(await session.readEvents()).filter((text) => text.includes(CRASH_MESSAGE)).length, 3)
})
