// How long `watch_search` takes on a command's history, beside ripgrep on the same lines as plain text.
import { spawnSync } from 'node:child_process'
import { globSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { MB, RARE_LINE, writeLog } from './support/logs.mjs'
import { formatMs } from './support/report.mjs'
import { computeMedian, measureDurations, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const LINE_COUNT = Number(process.env.BENCH_SEARCH_LINES ?? 10_000_000)
const CHUNK_LINES = 10_000
const RUNS = 7
const TARGET_MS = 100
const TARGET_RATIO = 2
const INDEX_TIMEOUT_MS = 120_000
const LABEL = 'service'

const PATTERNS = {
  'a rare literal': 'out of disk space',
  'a common literal': 'POST /api/payments',
  'a regex with no literal': '[A-Z]{5} [a-z]{3} [a-z]{2} ',
}

const ROUTES = ['GET /api/users', 'POST /api/payments', 'GET /assets/app.js', 'PUT /api/profile', 'GET /health']

function formatLine(index) {
  const hash = Math.imul(index + 1, 0x9e3779b1) >>> 0
  const time = new Date(Date.UTC(2030, 0, 1) + index * 37).toISOString()
  const message =
    hash % 1000 === 0
      ? `WARN slow query on the orders table took ${hash % 9000}ms`
      : `INFO ${ROUTES[(hash >>> 8) % ROUTES.length]} 200 ${hash % 900}ms bytes=${hash % 50_000}`
  return `${time} ${message} worker=${index % 16} request=${hash.toString(16).padStart(8, '0')} region=eu\n`
}

function* generateLog() {
  for (let start = 0; start < LINE_COUNT - 1; start += CHUNK_LINES) {
    const length = Math.min(CHUNK_LINES, LINE_COUNT - 1 - start)
    yield Array.from({ length }, (_, index) => formatLine(start + index)).join('')
  }
  yield `${RARE_LINE}\n`
}

const listHistoryFiles = (subject, name) => globSync(join(subject.host.home, 'dsh-watch/**/history/*/*', name))

async function waitForIndex(subject) {
  const deadline = getTimeMs() + INDEX_TIMEOUT_MS
  // The last segment has no index if it is short.
  while (listHistoryFiles(subject, '*.idx').length < listHistoryFiles(subject, '*.seg').length - 1) {
    if (getTimeMs() > deadline) throw new Error(`The history was not indexed in ${INDEX_TIMEOUT_MS} ms.`)
    await sleep(100)
  }
  await sleep(1000)
}

/** Times run from the user's message to the model request that has the result. */
async function timeTool(subject, tool, args) {
  const runs = await repeatSerially(RUNS, async () => {
    const calledAt = getTimeMs()
    const { text, isError, request } = await subject.session.callToolDetailed(tool, args)
    if (isError) throw new Error(text)
    return { text, durationMs: request.at - calledAt }
  })
  return { text: runs[0].text, durationMs: computeMedian(runs.map((run) => run.durationMs)) }
}

/** Subtracts the time of a tool that does nothing. */
async function timeSearch(subject, args) {
  const floor = await timeTool(subject, 'job_list', {})
  const { text, durationMs } = await timeTool(subject, 'watch_search', { label: LABEL, ...args })
  const matchCount = Number(text.match(/(\d+) line\(s\) found/)[1])
  return { text, matchCount, durationMs: Math.max(0, durationMs - floor.durationMs) }
}

async function measureIndexedSearch(report, subject, name, args) {
  const { text, matchCount, durationMs } = await timeSearch(subject, args)
  if (matchCount === 0) throw new Error(`Expected ${name} to match, but the result is: ${text}`)
  report.addFigure({
    name: `Search, ${name}`,
    measured: `${formatMs(durationMs)}, ${matchCount} matches`,
    baseline: '',
    target: `within ${TARGET_MS} ms`,
    isMet: durationMs <= TARGET_MS,
  })
  return text
}

async function measurePattern(report, subject, log, [name, pattern]) {
  const countLines = () =>
    Number(spawnSync('rg', ['--no-config', '--count', pattern, log], { encoding: 'utf8' }).stdout)
  const expectedCount = countLines()
  const ripgrepMs = computeMedian(await measureDurations(RUNS, countLines))
  const { matchCount, durationMs } = await timeSearch(subject, { pattern })
  if (matchCount !== expectedCount) throw new Error(`Expected ${expectedCount} matches of ${pattern}: ${matchCount}.`)
  report.addFigure({
    name: `Search, ${name}`,
    measured: `${formatMs(durationMs)}, ${(durationMs / ripgrepMs).toFixed(2)} times`,
    baseline: `rg --count ${formatMs(ripgrepMs)}`,
    target: `at most ${TARGET_RATIO} times`,
    isMet: durationMs <= TARGET_RATIO * ripgrepMs,
  })
}

async function measureSearches(report, subject) {
  const log = subject.resolvePath('service.log')
  await writeLog(log, generateLog())
  const startedAt = Date.now()
  await subject.startWatch({ source: 'command', command: 'cat service.log', pattern: '^FATAL', label: LABEL })
  await subject.measureWake('exited with code 0', getTimeMs())
  const recordingMs = Date.now() - startedAt
  const { matchCount } = await timeSearch(subject, {})
  await waitForIndex(subject)
  const storedBytes = listHistoryFiles(subject, '*').reduce((sum, path) => sum + statSync(path).size, 0)
  report.addFigure({
    name: 'History of a command that writes blocks',
    measured: `${matchCount} lines in ${formatMs(recordingMs)}, ${Math.round(storedBytes / MB)} MB`,
    baseline: `plain text ${Math.round(statSync(log).size / MB)} MB`,
    target: `${LINE_COUNT} lines`,
    isMet: matchCount === LINE_COUNT,
  })

  const groups = await measureIndexedSearch(report, subject, 'grouped by template', { group_by: 'template' })
  const template_id = groups.match(/slow query.*\n#(\w+)/)[1]
  const range = { start_time: new Date(startedAt + recordingMs / 2).toISOString(), end_time: new Date().toISOString() }
  await measureIndexedSearch(report, subject, 'a template', { template_id })
  await measureIndexedSearch(report, subject, 'a template by minute', { template_id, group_by: 'minute' })
  await measureIndexedSearch(report, subject, 'a time range', range)
  for (const entry of Object.entries(PATTERNS)) await measurePattern(report, subject, log, entry)
}

export const runBenchmark = (report) => withSubject((subject) => measureSearches(report, subject))
