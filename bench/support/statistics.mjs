/** The results of `count` calls of `measure(index)`, made sequentially. */
import { getTimeMs } from '../../scripts/harness/util/time.mjs'
export async function repeatSerially(count, measure) {
  const results = []
  for (let index = 0; index < count; index++) results.push(await measure(index))
  return results
}

/** Resolves to the duration of `work` in milliseconds. */
export async function measureDuration(work) {
  const startedAt = getTimeMs()
  await work()
  return getTimeMs() - startedAt
}

export const measureDurations = (count, work) => repeatSerially(count, () => measureDuration(work))

/** Uses the nearest-rank method. */
export const computePercentile = (values, rank) =>
  values.toSorted((a, b) => a - b)[Math.ceil((values.length * rank) / 100) - 1]

export const computeMedian = (values) => computePercentile(values, 50)

/** The median of each key across `runs`, which are objects with the same keys. */
export const computeMedians = (runs) =>
  Object.fromEntries(Object.keys(runs[0]).map((key) => [key, computeMedian(runs.map((run) => run[key]))]))

/** Counts the `markers` that are in none of `texts`, and those that are in more than one. */
export function countLostAndRepeated(markers, texts) {
  const counts = markers.map((marker) => texts.filter((text) => text.includes(marker)).length)
  return { lost: counts.filter((count) => count === 0).length, repeated: counts.filter((count) => count > 1).length }
}
