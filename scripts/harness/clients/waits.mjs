// Starts and observes the jobs of `wait_for`.
import { waitUntil } from '../util/time.mjs'
import { callPageApi } from './ui.mjs'

/** Calls `wait_for`, and throws unless the wait is pending. Resolves to its job id and the result's text. */
export async function startWait(session, args) {
  const text = await session.callTool('wait_for', args)
  const [, job] = /^Waiting \((wait_for-\w+)\)/.exec(text) ?? []
  if (!job) throw new Error(text)
  return { job, text }
}

/** Runs `command` in the background with the host's bash tool. Resolves to its job id. */
export async function startBashJob(session, command) {
  const result = await session.callTool('bash', { command, description: 'Run a job', run_in_background: true })
  const [job] = /\bbash-\w+/.exec(result) ?? []
  if (!job) throw new Error(result)
  return job
}

/** The state of each condition in a notice or a result, in the order of the call. */
export const parseConditionStates = (text) =>
  [...text.matchAll(/^(\d+)\. ([a-z ]+): /gm)].toSorted((left, right) => left[1] - right[1]).map((match) => match[2])

/** Resolves once the page's API reports that the condition at `index` of the wait `job` satisfies `predicate`. */
export function waitForCondition(host, job, index, predicate) {
  return waitUntil(
    async () => {
      const { conditionWaits } = await callPageApi(host, { type: 'waits' })
      const condition = conditionWaits.find((wait) => wait.job === job)?.wait.conditions[index]
      return condition && predicate(condition)
    },
    { interval: 100 },
  )
}

export const waitUntilMet = (host, job, index) => waitForCondition(host, job, index, ({ state }) => state === 'met')

export const parseCallbackUrl = (text) => new URL(/http:\S+\/api\/relay\/callback\/\S+/.exec(text)[0])
