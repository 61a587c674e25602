// How many distinct errors one notice shows, and how fast lines are grouped, beside Drain3.
import { appendFileSync, readFileSync } from 'node:fs'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { LOGHUB_SYSTEMS } from './support/datasets.mjs'
import { runDrain3 } from './support/drain3.mjs'
import { openFileFeed } from './support/feeds.mjs'
import { ERROR_PATTERN, isErrorLine, readLoghubSample } from './support/loghub.mjs'
import { MB } from './support/logs.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const NOTICE_BYTES = 4096
const SHOWN_WORDS = 8
const SHOWN_TARGET = 0.7
const LINES_PER_SECOND_TARGET = 1_000_000
const MEMORY_TARGET_MB = 16
/** Copies of all the samples, which have 16,000 lines together. */
const COPY_COUNT = Number(process.env.BENCH_TEMPLATE_COPIES ?? 125)
const DISTINCT_LINE_COUNT = COPY_COUNT * 4000

const splitWords = (text) => text.match(/[A-Za-z]+/g) ?? []

/** The lines of a sample, those that match `ERROR_PATTERN`, and the constant words of each labelled template of those. */
function readSample(system) {
  const { path, lines, labels } = readLoghubSample(system)
  const errorLabels = labels.filter((_, index) => isErrorLine(lines[index])).map(({ id, template }) => [id, template])
  const templates = [...new Map(errorLabels).values()].map((template) => splitWords(template).slice(0, SHOWN_WORDS))
  return { path, lines, errors: lines.filter(isErrorLine), templates }
}

function containsInOrder(line, words) {
  let offset = 0
  return words.every((word) => {
    const start = line.indexOf(word, offset)
    offset = start + word.length
    return start >= 0
  })
}

/** A template is shown if one line has its first constant words, in order. */
const countShown = (templates, lines) =>
  templates.filter((words) => lines.some((line) => containsInOrder(line, words))).length

function takeWithinNotice(lines) {
  let byteCount = 0
  return lines.filter((line) => {
    byteCount += Buffer.byteLength(line) + 1
    return byteCount <= NOTICE_BYTES
  })
}

async function measureShown(report, host, samples) {
  let [total, shown, drain3Shown] = [0, 0, 0]
  for (const { path, lines, errors, templates } of samples) {
    const { json } = await runCli(host, ['try', '-i', '-p', ERROR_PATTERN, '--json'], { input: readFileSync(path) })
    if (json.lines !== lines.length) throw new Error(`${path}: ${json.lines} of ${lines.length} lines were read`)
    const quotedLines = (json.notice ?? '').split('\n').filter((line) => line.startsWith('> '))
    total += templates.length
    shown += countShown(templates, quotedLines)
    drain3Shown += countShown(templates, takeWithinNotice(runDrain3(errors).indices.map((index) => errors[index])))
  }
  const formatShare = (count) => `${Math.round((100 * count) / total)}% (${count} of ${total})`
  report.addFigure({
    name: 'Distinct error templates shown in the first 4 kB notice',
    measured: formatShare(shown),
    baseline: `Drain3, as whole lines: ${formatShare(drain3Shown)}`,
    target: `${SHOWN_TARGET * 100}%`,
    isMet: shown / total >= SHOWN_TARGET,
  })
}

/** `dsh-watch try` scans on one thread. The time includes the start of its process. */
async function measureSpeed(report, subject, lines) {
  const path = subject.resolvePath('samples.log')
  const text = `${lines.join('\n')}\n`
  for (let copy = 0; copy < COPY_COUNT; copy++) appendFileSync(path, text)
  const rates = await repeatSerially(3, async () => {
    const startedAt = performance.now()
    const { json } = await runCli(subject.host, ['try', path, '--json'])
    return (json.matches * 1000) / (performance.now() - startedAt)
  })
  const formatRate = (rate) => `${Math.round(rate).toLocaleString('en')} lines/s`
  report.addFigure({
    name: 'Grouping, every line matching, one core',
    measured: formatRate(computeMedian(rates)),
    baseline: `Drain3: ${formatRate(lines.length / runDrain3(lines).seconds)}`,
    target: formatRate(LINES_PER_SECOND_TARGET),
    isMet: computeMedian(rates) >= LINES_PER_SECOND_TARGET,
  })
}

/** Every line has its own template, and all are held until the last one matches `until`. */
async function measureMemory(report, subject) {
  const toWord = (number) => String(number).replaceAll(/\d/g, (digit) => 'ghjkmnpqrs'[digit])
  const buildLine = (_, index) => `ERROR ${toWord(index)} ${toWord(index * 7)} ${'padding '.repeat(20)}\n`
  const text = Array.from({ length: DISTINCT_LINE_COUNT }, buildLine).join('')
  const feed = await openFileFeed(subject, { pattern: 'ERROR', until: 'last line', max_events: 1 })
  await feed.write('ERROR first line\n')
  await subject.waitForRequestTime('first line')
  await subject.runMetered(async () => {
    await feed.write(`${text}the last line\n`)
    await subject.waitForRequestTime('> the last line')
  })
  await feed.close()
  const extraMb = subject.load.extraBytes / MB
  report.addFigure({
    name: `Memory of a watch that groups ${DISTINCT_LINE_COUNT.toLocaleString('en')} distinct templates`,
    measured: `${extraMb.toFixed(1)} MB`,
    baseline: '',
    target: `${MEMORY_TARGET_MB} MB`,
    isMet: extraMb <= MEMORY_TARGET_MB,
  })
}

export async function runBenchmark(report) {
  const samples = LOGHUB_SYSTEMS.map(readSample)
  await withSubject(async (subject) => {
    await measureShown(report, subject.host, samples)
    await measureSpeed(
      report,
      subject,
      samples.flatMap(({ lines }) => lines),
    )
    await measureMemory(report, subject)
  })
}
