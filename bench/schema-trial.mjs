// `node bench/schema-trial.mjs` prints a prompt that has only the schema of `watch` and the tasks. Give it to a model, save
// the reply, and score it with `node bench/schema-trial.mjs REPLY.json`.
import { readFileSync } from 'node:fs'
import { startWatch } from '../scripts/harness/clients/notices.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { SCHEMA_TASKS } from './support/schema-tasks.mjs'

async function buildPrompt(session) {
  await session.sendPrompt('Hello')
  const schema = (await session.waitForRequest('Hello')).tools.find(({ name }) => name === 'watch')
  const tasks = SCHEMA_TASKS.map(([task], index) => `${index + 1}. ${task}`).join('\n')
  const instruction =
    'For each task, write the arguments of one call of this tool. Reply with only a JSON array of them.'
  return `${JSON.stringify(schema)}\n\n${instruction}\n\n${tasks}`
}

/** The job and the directory that some tasks name do not exist, so those errors say nothing about the call. */
const isEnvironmentError = (text) => /is not one of this session's|is not a directory/.test(text)

async function scoreCalls(host, calls) {
  const failures = []
  for (const [index, [task, check]] of SCHEMA_TASKS.entries()) {
    const call = calls[index] ?? {}
    // Only the validation is of interest, so a harmless command stands in for the task's.
    const session = await host.createSession()
    const edit = call.edit && (await startWatch(session, { command: 'sleep 600', pattern: 'error' }))
    const result = await session.callTool('watch', { ...call, edit, command: call.command && 'true' })
    const isRefused = result.startsWith('Error: ') && !isEnvironmentError(result)
    if (isRefused || !check(call)) failures.push(`${index + 1}. ${task}\n   ${JSON.stringify(call)}\n   ${result}`)
  }
  return [...failures, `${SCHEMA_TASKS.length - failures.length} of ${SCHEMA_TASKS.length} are right.`].join('\n')
}

await using host = await startHost()
const [replyPath] = process.argv.slice(2)
const calls = replyPath && JSON.parse(readFileSync(replyPath, 'utf8'))
console.log(calls ? await scoreCalls(host, calls) : await buildPrompt(await host.createSession()))
