// From a write to the model request that carries it, beside the host's own floor.
import { setTimeout as sleep } from 'node:timers/promises'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { openCommandFeed, openFileFeed, openGlobFeed } from './support/feeds.mjs'
import { compareWithFloor, formatWithP95 } from './support/report.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const WAKES = 21

/** Random, so that a source that polls cannot synchronise with the writes. */
const sleepRandomly = () => sleep(50 + Math.random() * 300)

async function timeWrite(subject, feed, line) {
  const writtenAt = getTimeMs()
  await feed.write(`${line}\n`)
  return subject.measureWake(line, writtenAt)
}

async function measureFeed(subject, openFeed) {
  const feed = await openFeed(subject, { pattern: 'ERROR' })
  const [watched, floor] = [[], []]
  // Alternating, because the host slows as the conversation grows.
  await repeatSerially(WAKES, async (index) => {
    await sleepRandomly()
    watched.push(await timeWrite(subject, feed, `ERROR number ${index}.`))
    await sleepRandomly()
    floor.push(await subject.wakeDirectly())
  })
  await feed.close()
  return { watched, floor }
}

export async function runBenchmark(report) {
  for (const [source, openFeed] of Object.entries({
    file: openFileFeed,
    command: openCommandFeed,
    'glob of 1,000 files': openGlobFeed,
  })) {
    const { watched, floor } = await withSubject((subject) => measureFeed(subject, openFeed))
    report.addFigure({
      name: `Write to model request, ${source}`,
      measured: formatWithP95(watched),
      baseline: `host floor ${formatWithP95(floor)}`,
      ...compareWithFloor(computeMedian(watched), computeMedian(floor)),
    })
  }
}
