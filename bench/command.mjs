// A command's output: whether every match is delivered at a constant rate, how fast it can be read, how much watching
// slows the command, and how soon a line passes through each kind of program.
import { execFileSync, spawn } from 'node:child_process'
import { rmSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { openCommandFeed } from './support/feeds.mjs'
import { generateLogMegabyte, LOG_MB, RARE_LINE, RARE_PATTERN, writeRareLineLog } from './support/logs.mjs'
import { formatMs, formatWithRange } from './support/report.mjs'
import { timeRipgrepOnPipe } from './support/ripgrep.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const PACED_MB_PER_S = 50
const HITS = 100
const HIT_PATTERN = '^HIT'
const BLOCK_RUNS = 5
const TARGET_MB_PER_S = 200
const TIMED_RUNS = 5
const TARGET_SLOWDOWN = 1.5
const LATENCY_RUNS = 5
const TARGET_LATENCY_MS = 1000
const BURST_LINE_COUNT = 100_000

const C_PROGRAMS = {
  generate: 'int main(void) { for (int n = 0; n < 3000000; n++) printf("line %d\\n", n); }',
  copy: 'int main(void) { char line[99]; while (fgets(line, sizeof line, stdin)) fputs(line, stdout); }',
}

const TIMED_COMMANDS = [
  { name: 'seq, sed, cut and tr', command: 'seq 3000000 | sed s/1/x/ | cut -c1-6 | tr 2 y' },
  { name: 'seq, grep, awk and uniq', command: "seq 3000000 | grep 1 | awk '{ print $1 }' | uniq" },
  { name: 'C, 3,000,000 lines', command: './generate' },
  { name: 'Python, 100,000 lines', command: "python3 -c 'for n in range(100000): print(n)'" },
  { name: 'Perl, 100,000 lines', command: `perl -le 'print for 1..100000'` },
]

const FILTERS = {
  Python: `python3 -c 'import sys\nfor line in sys.stdin: print(line, end="")'`,
  C: './copy',
  grep: 'grep .',
  sed: 'sed s/x/y/',
  mawk: "mawk '{ print }'",
  Perl: 'perl -pe 1',
  'grep and cut': 'grep . | cut -c1-80',
}

const computeRate = (megabytes, milliseconds) => Math.round((megabytes * 1000) / milliseconds)
const countHits = (output) => new Set(output.match(/HIT \d+\./g)).size

/** Writes a hit after each megabyte, on a fixed schedule. Resolves to the rate that the reader allowed. */
async function writePacedHits(write, megabyte) {
  const startedAt = getTimeMs()
  await repeatSerially(HITS, async (index) => {
    await write(megabyte)
    await write(`HIT ${index}.\n`)
    const delayMs = startedAt + ((index + 1) * 1000) / PACED_MB_PER_S - getTimeMs()
    if (delayMs > 0) await sleep(delayMs)
  })
  return computeRate(HITS, getTimeMs() - startedAt)
}

async function measurePacedRipgrep(megabyte) {
  const ripgrep = spawn('rg', ['--no-config', HIT_PATTERN, '-'])
  const output = text(ripgrep.stdout)
  const speed = await writePacedHits(promisify(ripgrep.stdin.write.bind(ripgrep.stdin)), megabyte)
  ripgrep.stdin.end()
  return { speed, hits: countHits(await output) }
}

async function measurePacedWatch(subject, megabyte) {
  const feed = await openCommandFeed(subject, { pattern: HIT_PATTERN })
  const speed = await subject.runMetered(async () => {
    const achieved = await writePacedHits(feed.write, megabyte)
    await feed.write('HIT last\n')
    await subject.waitForRequestTime('HIT last')
    return achieved
  })
  await feed.close()
  return { speed, hits: countHits(subject.session.requests.map((request) => request.text).join()), load: subject.load }
}

async function measurePaced(report) {
  const megabyte = generateLogMegabyte()
  const watch = await withSubject((subject) => measurePacedWatch(subject, megabyte))
  const formatHits = ({ hits, speed }) => `${hits} of ${HITS} at ${speed} MB/s`
  const name = `Command at ${PACED_MB_PER_S} MB/s`
  report.addFigure({
    name: `${name}, matches delivered`,
    measured: formatHits(watch),
    baseline: `rg ${formatHits(await measurePacedRipgrep(megabyte))}`,
    target: `${HITS} of ${HITS}`,
    isMet: watch.hits === HITS,
  })
  report.addLoad(name, watch.load)
}

async function timeBlocks(subject, feed) {
  const startedAt = getTimeMs()
  await feed.write('go\n')
  return subject.measureWake(RARE_LINE, startedAt)
}

async function measureBlocks(report, subject) {
  const log = subject.resolvePath('whole.log')
  await writeRareLineLog(log)
  const command = 'while read -r _; do cat whole.log; done < feed'
  const feed = await openCommandFeed(subject, { command, pattern: RARE_PATTERN })
  const [ripgrep, watch] = [[], []]
  await repeatSerially(BLOCK_RUNS, async () => {
    ripgrep.push(timeRipgrepOnPipe(log))
    watch.push(await subject.runMetered(() => timeBlocks(subject, feed)))
  })
  await feed.close()

  const name = 'Command that writes blocks'
  const speed = computeRate(LOG_MB, computeMedian(watch))
  report.addFigure({
    name,
    measured: `${speed} MB/s`,
    baseline: `cat into rg ${computeRate(LOG_MB, computeMedian(ripgrep))} MB/s`,
    target: `at least ${TARGET_MB_PER_S} MB/s`,
    isMet: speed >= TARGET_MB_PER_S,
  })
  report.addLoad(name, subject.load)
}

/** Both times run from the user's message to the model request that reports the exit. */
async function measureSlowdown(report, subject, { name, command }) {
  const [bashTimes, watchTimes] = [[], []]
  await repeatSerially(TIMED_RUNS, async () => {
    const calledAt = getTimeMs()
    const result = await subject.session.callToolDetailed('bash', { command, description: name })
    if (result.isError) throw new Error(result.text)
    bashTimes.push(result.request.at - calledAt)
    const armedAt = getTimeMs()
    await subject.startWatch({ source: 'command', command, pattern: HIT_PATTERN })
    watchTimes.push(await subject.measureWake('exited with code 0', armedAt))
  })
  const slowdown = computeMedian(watchTimes) / computeMedian(bashTimes)
  report.addFigure({
    name: `Run time of ${name}`,
    measured: `${formatMs(computeMedian(watchTimes))}, ${slowdown.toFixed(2)} times`,
    baseline: `bash tool ${formatMs(computeMedian(bashTimes))}`,
    target: `at most ${TARGET_SLOWDOWN} times`,
    isMet: slowdown <= TARGET_SLOWDOWN,
  })
}

async function measureLineLatency(report, subject, { name, filter, precedingText = '' }) {
  const feed = await openCommandFeed(subject, { command: `cat feed | ${filter}`, pattern: HIT_PATTERN })
  const timeLine = async (index) => {
    const line = `HIT ${name} ${index}.`
    await feed.write(precedingText)
    const writtenAt = getTimeMs()
    await feed.write(`${line}\n`)
    return subject.measureWake(line, writtenAt)
  }
  // The first line includes the command's start.
  const [, ...times] = await repeatSerially(LATENCY_RUNS + 1, timeLine)
  feed.close()
  await subject.measureWake('exited with code 0', getTimeMs())
  rmSync(subject.resolvePath('feed'))
  report.addFigure({
    name: `A line through ${name}`,
    measured: formatWithRange(times),
    baseline: `host floor ${formatMs(await subject.measureFloor())}`,
    target: `within ${TARGET_LATENCY_MS} ms`,
    isMet: Math.max(...times) <= TARGET_LATENCY_MS,
  })
}

async function measureBuffering(report, subject) {
  for (const [name, source] of Object.entries(C_PROGRAMS)) {
    execFileSync('cc', ['-O2', '-include', 'stdio.h', '-xc', '-', '-o', subject.resolvePath(name)], { input: source })
  }
  for (const [name, filter] of Object.entries(FILTERS)) await measureLineLatency(report, subject, { name, filter })
  await measureLineLatency(report, subject, {
    name: 'grep and cut, after a burst',
    filter: FILTERS['grep and cut'],
    precedingText: 'other line\n'.repeat(BURST_LINE_COUNT),
  })
  for (const timedCommand of TIMED_COMMANDS) await measureSlowdown(report, subject, timedCommand)
}

export async function runBenchmark(report) {
  await measurePaced(report)
  await withSubject((subject) => measureBlocks(report, subject))
  await withSubject((subject) => measureBuffering(report, subject))
}
