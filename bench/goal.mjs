// What a wait costs under an active goal.
import { setTimeout as sleep } from 'node:timers/promises'
import { startHost } from '../scripts/harness/host/host.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'

const WAIT_MS = 60_000
const TARGET_REQUESTS = 1

const CASES = {
  'a watch with `until`': { tool: 'watch', args: { source: 'file', path: 'app.log', until: 'DONE' } },
  'a watch with no end': { tool: 'watch', args: { source: 'file', path: 'app.log', pattern: 'DONE' } },
  'a wait': { tool: 'relay_register_waits', args: { waits: [{ expected_event: 'ci' }] } },
}

/** The model creates a goal, makes `call`, and ends its turn. Resolves to the request with that call's result. */
async function startWaiting(host, call) {
  const session = await host.createSession()
  const replies = [{ tool: 'create_goal', args: { objective: 'Ship it' } }, call]
  host.model.addResponder(({ sessionId }) => (sessionId === session.id ? replies.shift() : undefined))
  await session.sendPrompt('Ship it')
  return { session, result: await session.waitForRequest((request) => request === session.requests[2]) }
}

export async function runBenchmark(report) {
  await using host = await startHost({ profile: 'web' })
  const waiters = []
  for (const call of [...Object.values(CASES), { tool: 'job_list' }]) waiters.push(await startWaiting(host, call))
  await sleep(WAIT_MS)
  const counts = waiters.map(({ session }) => session.requests.length - 3)

  appendWorkspaceFile(host, 'app.log', 'DONE\n')
  await fetch(JSON.parse(waiters[2].result.text).waits[0].callback_url, { method: 'POST' })
  for (const [index, name] of Object.keys(CASES).entries()) {
    await waiters[index].session.waitForRequest(`Round: ${counts[index] + 1}/`)
    report.addFigure({
      name: `Model requests in 60 s under a goal, ${name}`,
      measured: String(counts[index]),
      baseline: `with nothing armed ${counts.at(-1)}`,
      target: `at most ${TARGET_REQUESTS}`,
      isMet: counts[index] <= TARGET_REQUESTS,
    })
  }
}
