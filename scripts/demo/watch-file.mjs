import assert from 'node:assert/strict'
import { appendFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { getTimeMs } from '../harness/util/time.mjs'

const ROUTINE_LINES = 1000
const IDLE_MS = 2000
const ERROR_LINE = 'ERROR payment service: connection refused'

export const title = 'An idle agent is woken by one line in a log'

export async function runDemo({ host, session, printStep }) {
  const log = join(host.workspace, 'app.log')
  writeFileSync(log, '')

  const args = { source: 'file', path: 'app.log', pattern: 'ERROR' }
  printStep('arm', `watch ${JSON.stringify(args)}`)
  const { text, isError } = await session.callToolDetailed('watch', args)
  assert(!isError, text)
  printStep('', text)

  const requestsBefore = session.requests.length
  appendFileSync(log, 'INFO GET /health 200\n'.repeat(ROUTINE_LINES))
  await sleep(IDLE_MS)
  const requestCount = session.requests.length - requestsBefore
  printStep('silence', `${ROUTINE_LINES} routine lines and ${IDLE_MS / 1000} s later: ${requestCount} model requests`)
  assert.equal(requestCount, 0, 'The agent was woken by lines that do not match.')

  printStep('write', ERROR_LINE)
  const writtenAt = getTimeMs()
  appendFileSync(log, `${ERROR_LINE}\n`)
  const wake = await session.waitForRequest(ERROR_LINE)
  printStep('wake', wake.text)
  printStep('took', `${Math.round(wake.at - writtenAt)} ms from the write to the model request`)
}
