// The store's cost in wake latency and in boot time.
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { startHost } from '../scripts/harness/host/host.mjs'
import { createTempDirectory } from '../scripts/harness/util/scratch.mjs'
import { getTimeMs, waitUntil } from '../scripts/harness/util/time.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'
import { formatMs, formatWithP95, formatWithRange } from './support/report.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'

const WARM_UP_WAKES = 10
const WAKES = 101
const TARGET_WAKE_MS = 2
const SESSIONS = 10
const WATCHES_PER_SESSION = 100
const BOOTS = 9
const TARGET_BOOT_MS = 100
const ARMING_TIMEOUT_MS = 120_000

/** Resolves to the durations for each of two subjects, alternating which is measured first. */
async function measureAlternately(count, subjects, measure) {
  const times = subjects.map(() => [])
  await repeatSerially(count, async (index) => {
    for (const subjectIndex of index % 2 ? [1, 0] : [0, 1])
      times[subjectIndex].push(await measure(subjects[subjectIndex]))
  })
  return times
}

async function startWatchingHost({ hasStore }) {
  const root = createTempDirectory('host')
  if (!hasStore) {
    const directory = join(root, 'home', 'dsh-watch', 'sdk')
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    writeFileSync(join(directory, 'state.sqlite'), 'Not a database. '.repeat(100))
  }
  const host = await startHost({ root, config: { maxConsecutiveWakes: 100_000, maxWakesPerDay: 0 } })
  const session = await host.createSession()
  appendWorkspaceFile(host, 'app.log', '')
  const result = await session.callTool('watch', { source: 'file', path: 'app.log', max_events: 0 })
  if (/not survive/.test(result) === hasStore) {
    await host.stop()
    throw new Error(`The store should be ${hasStore ? 'in use' : 'refused'}: ${result}`)
  }
  return { host, session }
}

async function timeWake({ host, session }) {
  await sleep(50 + Math.random() * 50)
  const line = `Wake number ${session.requests.length}.`
  const writtenAt = getTimeMs()
  appendWorkspaceFile(host, 'app.log', `${line}\n`)
  const { at } = await session.waitForRequest(line)
  await session.waitForIdle()
  return at - writtenAt
}

async function measureWakes(report) {
  const subjects = []
  try {
    for (const hasStore of [true, false]) subjects.push(await startWatchingHost({ hasStore }))
    await measureAlternately(WARM_UP_WAKES, subjects, timeWake)
    const [stored, unstored] = await measureAlternately(WAKES, subjects, timeWake)
    const limit = computeMedian(unstored) + TARGET_WAKE_MS
    report.addFigure({
      name: 'Write to model request, with the store',
      measured: formatWithP95(stored),
      baseline: `no store ${formatWithP95(unstored)}`,
      target: `+${TARGET_WAKE_MS} ms = ${formatMs(limit)}`,
      isMet: computeMedian(stored) <= limit,
    })
  } finally {
    await Promise.all(subjects.map(({ host }) => host.stop()))
  }
}

/** Resolves to the options that boot a home whose sessions have `watchCount` watches each. */
async function prepareHome(watchCount) {
  const autoArm = Array.from({ length: watchCount }, (_, index) => ({ source: 'file', path: `${index}.log` }))
  const options = {
    profile: 'web',
    config: { autoArm, maxListenersPerOwner: WATCHES_PER_SESSION },
    patch: [{ id: 'jobs', config: { maxConcurrentJobsPerOwner: WATCHES_PER_SESSION } }],
  }
  await using host = await startHost(options)
  for (const { path } of autoArm) appendWorkspaceFile(host, path, '')
  await repeatSerially(SESSIONS, async () => {
    const session = await host.createSession()
    const countWatches = async () => new Set((await session.callTool('job_list')).match(/watch-\w{16}/g)).size
    await waitUntil(async () => (await countWatches()) === watchCount, { timeout: ARMING_TIMEOUT_MS, interval: 500 })
  })
  return { ...options, root: host.root }
}

async function timeBoot(options) {
  const startedAt = getTimeMs()
  await using _host = await startHost(options)
  return getTimeMs() - startedAt
}

/** Checks that the measured boots had stored watches to load. */
async function verifyStoredWatches(options) {
  // Written while the host is down, so only a watch with a stored checkpoint reads it.
  for (const { path } of options.config.autoArm) appendFileSync(join(options.root, 'workspace', path), 'still here\n')
  await using host = await startHost(options)
  const countLines = () => host.model.requests.flatMap(({ text }) => text.match(/^> still here$/gm) ?? []).length
  await waitUntil(() => countLines() === SESSIONS * WATCHES_PER_SESSION, { timeout: ARMING_TIMEOUT_MS })
}

async function measureBoots(report) {
  const homes = [await prepareHome(WATCHES_PER_SESSION), await prepareHome(0)]
  const [full, empty] = await measureAlternately(BOOTS, homes, timeBoot)
  const limit = computeMedian(empty) + TARGET_BOOT_MS
  report.addFigure({
    name: `Boot with ${SESSIONS * WATCHES_PER_SESSION} stored watches`,
    measured: formatWithRange(full),
    baseline: `none ${formatWithRange(empty)}`,
    target: `under +${TARGET_BOOT_MS} ms = ${formatMs(limit)}`,
    isMet: computeMedian(full) < limit,
  })
  await verifyStoredWatches(homes[0])
}

export async function runBenchmark(report) {
  await measureWakes(report)
  await measureBoots(report)
}
