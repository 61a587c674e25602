// Whether each of loghub's labelled templates causes a wake with `wake_on: "new"`, beside Drain3's new clusters.
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { LOGHUB_SYSTEMS } from './support/datasets.mjs'
import { runDrain3 } from './support/drain3.mjs'
import { ERROR_PATTERN, isErrorLine, readLoghubSample } from './support/loghub.mjs'
import { withSubject } from './support/subject.mjs'

const MISSED_SHARE_TARGET = 0.01
const WAKES_PER_TEMPLATE_TARGET = 1.5
/** One line a second is never batched with another, and no wake waits for a credit. */
const REPLAY_FLAGS = '--interval-ms 1000 --max-consecutive-wakes 1000000 --max-wakes-per-day 0'.split(' ')
const SELECTIONS = [
  { name: 'error lines', flags: ['-i', '-p', ERROR_PATTERN], isSelected: isErrorLine },
  { name: 'all lines', flags: [], isSelected: () => true },
]

/** For each wake, the index of the line that was read last. */
async function listWakeIndices(host, { path, lines }, flags) {
  const { json } = await runCli(host, [
    'try',
    path,
    '--replay',
    '--wake-on',
    'new',
    '--json',
    ...REPLAY_FLAGS,
    ...flags,
  ])
  if (json.lines !== lines.length) throw new Error(`${path}: ${json.error ?? `${json.lines} lines were read`}`)
  return json.notices.map(({ line }) => line - 1)
}

/** A template wakes only if a wake comes at one of its lines. Every wake counts, a digest or a rate's jump too. */
function addScore(score, { labels }, selectedIndices, wakeIndices) {
  const collectIds = (indices) => new Set(indices.map((index) => labels[index].id))
  const templateIds = collectIds(selectedIndices)
  score.templateCount += templateIds.size
  score.missedCount += templateIds.difference(collectIds(wakeIndices)).size
  score.wakeCount += wakeIndices.length
}

const formatScore = ({ templateCount, missedCount, wakeCount }) =>
  `${((100 * missedCount) / templateCount).toFixed(1)}% (${missedCount} of ${templateCount}); ${(wakeCount / templateCount).toFixed(2)}`

async function measureSelection(report, host, samples, { name, flags, isSelected }) {
  const [score, drain3Score] = [0, 1].map(() => ({ templateCount: 0, missedCount: 0, wakeCount: 0 }))
  for (const sample of samples) {
    const selectedIndices = sample.lines.flatMap((line, index) => (isSelected(line) ? [index] : []))
    addScore(score, sample, selectedIndices, await listWakeIndices(host, sample, flags))
    const { indices } = runDrain3(selectedIndices.map((index) => sample.lines[index]))
    const drain3Indices = indices.map((index) => selectedIndices[index])
    addScore(drain3Score, sample, selectedIndices, drain3Indices)
  }
  report.addFigure({
    name: `Labelled templates that never wake; wakes for each template (${name})`,
    measured: formatScore(score),
    baseline: `Drain3: ${formatScore(drain3Score)}`,
    target: `${MISSED_SHARE_TARGET * 100}%; ${WAKES_PER_TEMPLATE_TARGET}`,
    isMet:
      score.missedCount <= MISSED_SHARE_TARGET * score.templateCount &&
      score.wakeCount <= WAKES_PER_TEMPLATE_TARGET * score.templateCount,
  })
}

export async function runBenchmark(report) {
  const samples = LOGHUB_SYSTEMS.map(readLoghubSample)
  await withSubject(async ({ host }) => {
    for (const selection of SELECTIONS) await measureSelection(report, host, samples, selection)
  })
}
