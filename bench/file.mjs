// One rare line at the end of a large log, beside ripgrep on the same bytes.
import { linkSync } from 'node:fs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { openFileFeed } from './support/feeds.mjs'
import { generateLogMegabyte, LOG_MB, RARE_LINE, RARE_PATTERN, STYLES, writeRareLineLog } from './support/logs.mjs'
import { formatMs } from './support/report.mjs'
import { timeRipgrep } from './support/ripgrep.mjs'
import { computeMedian, computeMedians, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const RUNS = 5
const TARGET_TIMES_RIPGREP = 1.5

/** A hard link makes the whole log appear at a watched path atomically. */
function timeBacklog(subject, log, watchedPath) {
  const linkedAt = getTimeMs()
  linkSync(log, watchedPath)
  return subject.measureWake(RARE_LINE, linkedAt)
}

async function timeAppending(subject, feed, megabyte, { lineEnding }) {
  const startedAt = getTimeMs()
  await repeatSerially(LOG_MB, () => feed.write(megabyte))
  const writtenAt = getTimeMs()
  await feed.write(RARE_LINE + lineEnding)
  return { writing: writtenAt - startedAt, lag: await subject.measureWake(RARE_LINE, writtenAt) }
}

async function measureStyle(subject, style) {
  const log = subject.resolvePath('whole.log')
  await writeRareLineLog(log, style)
  const backlogPaths = await repeatSerially(RUNS, async (index) => {
    const path = subject.resolvePath(`backlog-${index}.log`)
    await subject.startWatch({ source: 'file', path, pattern: RARE_PATTERN })
    return path
  })
  const feed = await openFileFeed(subject, { pattern: RARE_PATTERN })
  const floor = await subject.measureFloor()

  const [ripgrep, backlog] = [[], []]
  for (const path of backlogPaths) {
    ripgrep.push(timeRipgrep(log))
    backlog.push(await subject.runMetered(() => timeBacklog(subject, log, path)))
  }
  const megabyte = generateLogMegabyte(style)
  const appends = await repeatSerially(RUNS, () =>
    subject.runMetered(() => timeAppending(subject, feed, megabyte, style)),
  )
  await feed.close()
  return {
    floor,
    ripgrep: computeMedian(ripgrep),
    backlog: computeMedian(backlog),
    ...computeMedians(appends),
    load: subject.load,
  }
}

export async function runBenchmark(report) {
  for (const [styleName, style] of Object.entries(STYLES)) {
    const { floor, ripgrep, backlog, writing, lag, load } = await withSubject((subject) => measureStyle(subject, style))
    const limit = TARGET_TIMES_RIPGREP * ripgrep + floor
    const comparison = {
      baseline: `rg ${formatMs(ripgrep)}, host floor ${formatMs(floor)}`,
      target: style === STYLES.plain ? `${TARGET_TIMES_RIPGREP} × rg + floor = ${formatMs(limit)}` : undefined,
    }
    const name = `${LOG_MB} MB ${styleName} log`
    const measured = `${formatMs(lag)} after ${formatMs(writing)} of writing`
    report.addFigure({ name: `${name}, appended`, measured, isMet: lag <= limit, ...comparison })
    report.addFigure({
      name: `${name}, all at once`,
      measured: formatMs(backlog),
      isMet: backlog <= limit,
      ...comparison,
    })
    report.addLoad(name, load)
  }
}
