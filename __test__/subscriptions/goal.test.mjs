import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import { startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

const ROUND = '<goal_round>'
const GOAL = { objective: 'ship it', max_goal_rounds: 4 }

const countRounds = (session) => session.requests.filter(({ text }) => text.includes(ROUND)).length
const getGoal = (targetHost, session) => targetHost.client.callMethod('goals/get', { agentId: session.id })

/** Has the model create a goal and then call `tool`, in one turn. Resolves to that call's result. */
async function createGoalAndCall(targetHost, session, tool, args) {
  const removeResponder = targetHost.model.addResponder(({ sessionId, text }) => {
    if (sessionId !== session.id || !text.includes('"objective"') || text.startsWith('CALL')) return undefined
    removeResponder()
    return { tool, args }
  })
  await session.callTool('create_goal', GOAL)
  return (await session.waitForRequest(/Watch armed|callback_url|^Waiting \(/)).text
}

async function waitForSuspension(targetHost, session) {
  await waitUntil(async () => (await getGoal(targetHost, session)).activation === 'disarmed')
  await session.waitForIdle()
  assert.equal((await getGoal(targetHost, session)).phase, 'active')
}

let host
before(async () => {
  host = await startHost({ profile: 'web' })
})

test('a goal runs no round while a watch with an end is live, and goes on after the wake', async () => {
  const session = await host.createSession()
  await createGoalAndCall(host, session, 'watch', { source: 'file', path: 'build.log', until: 'DONE' })
  await waitForSuspension(host, session)
  await session.callTool('bash', { command: 'true', description: 'Unrelated work' })
  assert.equal(countRounds(session), 0)
  appendWorkspaceFile(host, 'build.log', 'DONE\n')
  await waitForNotice(session, 'DONE')
  const round = await session.waitForRequest(ROUND)
  assert.match(round.text, /Round: 1\/4/)
})

test('a goal runs no round during a wait_for, and goes on after its wake', async () => {
  const session = await host.createSession()
  await createGoalAndCall(host, session, 'wait_for', { conditions: [{ path: 'DONE' }] })
  await waitForSuspension(host, session)
  assert.equal(countRounds(session), 0)
  appendWorkspaceFile(host, 'DONE', '')
  await waitForNotice(session, 'met: path DONE')
  assert.match((await session.waitForRequest(ROUND)).text, /Round: 1\/4/)
})

test('beside a watch with no end, a goal runs until a round does nothing', async () => {
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'server.log', pattern: 'ERROR' })
  host.model.addResponder(({ sessionId, text }) =>
    sessionId === session.id && text.includes('Round: 1/')
      ? { tool: 'bash', args: { command: 'true', description: 'Work' } }
      : undefined,
  )
  await host.client.executeCommand(session.id, '/goal fix the server')
  await session.waitForRequest('Round: 2/')
  await waitForSuspension(host, session)
  assert.equal(countRounds(session), 2)

  appendWorkspaceFile(host, 'server.log', 'ERROR\n')
  await session.waitForRequest('Round: 3/')
  await waitForSuspension(host, session)
  assert.equal(countRounds(session), 3)
})

test('a goal that the user paused during the wait stays paused', async () => {
  const session = await host.createSession()
  await createGoalAndCall(host, session, 'watch', { source: 'file', path: 'paused.log', until: 'DONE' })
  await waitForSuspension(host, session)
  assert.equal((await host.client.executeCommand(session.id, '/goal pause')).kind, 'success')
  appendWorkspaceFile(host, 'paused.log', 'DONE\n')
  await waitForNotice(session, 'DONE')
  await session.waitForIdle()
  assert.equal((await getGoal(host, session)).phase, 'paused')
  assert.equal(countRounds(session), 0)
})

test('stopping the watch does not resume a goal that the user paused', async () => {
  const session = await host.createSession()
  const result = await createGoalAndCall(host, session, 'watch', { source: 'file', path: 'both.log', until: 'DONE' })
  await waitForSuspension(host, session)
  await host.client.executeCommand(session.id, '/goal pause')
  await host.client.executeCommand(session.id, `/watches stop ${/watch-\w+/.exec(result)[0]}`)
  await session.callTool('job_list')
  assert.equal((await getGoal(host, session)).phase, 'paused')
})

test('a goal goes on when the user stops the watch that it waited for', async () => {
  const session = await host.createSession()
  const result = await createGoalAndCall(host, session, 'watch', { source: 'file', path: 'stopped.log', until: 'DONE' })
  await waitForSuspension(host, session)
  await host.client.executeCommand(session.id, `/watches stop ${/watch-\w+/.exec(result)[0]}`)
  assert.match((await session.waitForRequest(ROUND)).text, /\[watch .*stopped\.log/)
})

test('a goal that waits for an event goes on after a crash and the wake', async () => {
  const session = await host.createSession()
  const result = await createGoalAndCall(host, session, 'relay_register_waits', { waits: [{ expected_event: 'ci' }] })
  await waitForSuspension(host, session)
  assert.equal(countRounds(session), 0)
  await host.client.executeCommand(session.id, '/watches')
  await host.kill()

  await using next = await startHost({ profile: 'web', root: host.root })
  const resumed = await next.getSession(session.id).resume()
  const { pathname } = new URL(JSON.parse(result).waits[0].callback_url)
  assert.equal((await fetch(next.client.origin + pathname, { method: 'POST' })).status, 200)
  await resumed.waitForRequest(ROUND)
  assert.match(resumed.requests.find(({ text }) => /event_json|<goal_round>/.test(text)).text, /event_json/)
})
