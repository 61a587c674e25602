// `match` on a large log of JSON lines, beside jq on the same bytes.
import { execFileSync } from 'node:child_process'
import { linkSync } from 'node:fs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { ensureSystemPackages } from '../scripts/setup/system-packages.mjs'
import { LOG_MB, MB, writeLog } from './support/logs.mjs'
import { formatMs } from './support/report.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const RUNS = 3
const TARGET_SPEEDUP = 5
const ROUTES = ['/api/users', '/api/payments', '/assets/app.js', '/api/profile', '/health']
const RARE_MESSAGE = 'upstream timed out'

/** Every line has each tested key, and only the last line passes. */
const CASES = [
  { name: 'an equality', match: { level: 'error' }, filter: '.level == "error"' },
  {
    name: 'a numeric threshold',
    match: { 'res.duration_ms': { gt: 5000 } },
    filter: '.res.duration_ms > 5000',
  },
]

function formatLine(index, { level = 'info', msg = 'request completed', durationMs } = {}) {
  const hash = Math.imul(index + 1, 0x9e3779b1) >>> 0
  const record = {
    time: new Date(Date.UTC(2030, 0, 1) + index * 37).toISOString(),
    level,
    msg,
    req: { id: hash.toString(16), method: 'GET', path: ROUTES[hash % ROUTES.length] },
    res: { status: 200, duration_ms: durationMs ?? (hash % 90_000) / 100 },
    error: null,
  }
  return `${JSON.stringify(record)}\n`
}

const RARE_LINE = formatLine(0, { level: 'error', msg: RARE_MESSAGE, durationMs: 30_000.5 })

function generateMegabyte() {
  let text = ''
  for (let index = 0; text.length < MB; index++) text += formatLine(index)
  return Buffer.from(text)
}

function timeJq(log, filter) {
  const startedAt = getTimeMs()
  const output = execFileSync('jq', ['--compact-output', `select(${filter})`, log], { encoding: 'utf8' })
  const durationMs = getTimeMs() - startedAt
  if (output !== RARE_LINE) throw new Error(`Expected jq to print only the last line, but it printed: ${output}`)
  return durationMs
}

/** From the moment that the whole log appears at a watched path to the model request that has the line. */
async function timeWatch(subject, log, path, match) {
  await subject.startWatch({ source: 'file', path, match })
  const linkedAt = getTimeMs()
  linkSync(log, path)
  return subject.measureWake(RARE_MESSAGE, linkedAt)
}

async function measureCases(report, subject) {
  const log = subject.resolvePath('whole.jsonl')
  await writeLog(log, [...Array(LOG_MB).fill(generateMegabyte()), RARE_LINE])
  const version = execFileSync('jq', ['--version'], { encoding: 'utf8' }).trim()
  for (const [caseIndex, { name, match, filter }] of CASES.entries()) {
    const runs = await repeatSerially(RUNS, async (index) => ({
      jqMs: timeJq(log, filter),
      watchMs: await timeWatch(subject, log, subject.resolvePath(`backlog-${caseIndex}-${index}.jsonl`), match),
    }))
    const [jqMs, watchMs] = ['jqMs', 'watchMs'].map((key) => computeMedian(runs.map((run) => run[key])))
    report.addFigure({
      name: `\`match\` on ${LOG_MB} MB of JSON lines, ${name}`,
      measured: `${formatMs(watchMs)}, ${(jqMs / watchMs).toFixed(1)} times as fast`,
      baseline: `${version} ${formatMs(jqMs)}`,
      target: `at least ${TARGET_SPEEDUP} times`,
      isMet: jqMs >= TARGET_SPEEDUP * watchMs,
    })
  }
}

export function runBenchmark(report) {
  ensureSystemPackages('jq')
  return withSubject((subject) => measureCases(report, subject))
}
