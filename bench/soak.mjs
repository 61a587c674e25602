// Twenty minutes of mixed load, on a host that is killed and restarted at random and on one that never is.
import { spawnSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { findBrowserProcess } from '../scripts/harness/browser/browser.mjs'
import { getLoggedNotices } from '../scripts/harness/clients/notices.mjs'
import { readStoredEvents } from '../scripts/harness/clients/session-log.mjs'
import { queryStore } from '../scripts/harness/clients/store.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { createSeededRandom } from '../scripts/harness/scenarios/crash-rounds.mjs'
import { BOOT_TIMEOUT_MS, getTimeMs, waitUntil } from '../scripts/harness/util/time.mjs'
import { MB } from './support/logs.mjs'
import { SoakLoad } from './support/soak-load.mjs'
import { computeMedians, countLostAndRepeated } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const SOAK_MS = Number(process.env.SOAK_MINUTES ?? 20) * 60_000
const SEED = process.env.SOAK_SEED ?? 1
const SAMPLE_INTERVAL_MS = 10_000
const MAX_UPTIME_MS = 30_000
const BACKDATE_MS = 40 * 86_400_000
const MAX_GROWTH_RATIO = 1.1

/** Moves settled events and deliveries past the retention period, so that the next boot prunes them. */
function backdateStore(host) {
  const isSettled = "seq NOT IN (SELECT event FROM arrivals WHERE state = 'queued' AND event IS NOT NULL)"
  queryStore(host, 'web', `UPDATE events SET received_at = received_at - ${BACKDATE_MS} WHERE ${isSettled}`)
  queryStore(host, 'web', `UPDATE deliveries SET settled_at = settled_at - ${BACKDATE_MS}`)
}

/** Counts pages in use, because the file does not shrink: SQLite reuses its free pages. */
async function measurePrunedBytes(host) {
  const queryValue = (query) => queryStore(host, 'web', query)[0][0]
  const isPruned = () => queryValue(`SELECT count(*) FROM events WHERE received_at < ${Date.now() - BACKDATE_MS}`) === 0
  await waitUntil(isPruned, { timeout: BOOT_TIMEOUT_MS, interval: 500 })
  return queryValue(
    'SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size',
  )
}

/** Excludes session logs, because the host keeps one open for each loaded session. */
function countNonSessionDescriptors({ pid, home }) {
  const listing = spawnSync('ls', ['-l', `/proc/${pid}/fd`], { encoding: 'utf8' }).stdout.split('\n')
  return listing.filter((line) => line.includes(' -> ') && !line.includes(`${home}/sessions/`)).length
}

async function restartHost(host, callerId, reason) {
  const command = { agentId: callerId, line: `/restart ${reason}`, submittedAttachments: [] }
  const executeCommand = () => host.client.callMethod('commands/execute', command).catch(() => undefined)
  const { result } = await waitUntil(executeCommand, { timeout: BOOT_TIMEOUT_MS })
  if (result.kind !== 'success') throw new Error(result.text)
  // After a timeout, the missing message is counted as lost from the session's log.
  await host.getSession(callerId).waitForRequest(reason, { timeout: BOOT_TIMEOUT_MS }).catch(console.error)
}

async function soakWithKills(endsAt) {
  const [load, random] = [await SoakLoad.prepare(), createSeededRandom(SEED)]
  await load.start(await startHost(load.hostOptions))
  const caller = await load.host.createSession()
  await caller.callTool('job_list')
  const [reasons, samples] = [[], []]
  while (getTimeMs() < endsAt) {
    await sleep(random() * MAX_UPTIME_MS)
    if (random() < 0.3) {
      reasons.push(`Soak restart ${reasons.length}.`)
      await restartHost(load.host, caller.id, reasons.at(-1))
    } else {
      const { signal } = await load.host.kill()
      if (signal !== 'SIGKILL') throw new Error(`The host exited before the kill:\n${load.host.getStderr()}`)
      backdateStore(load.host)
      load.host = await startHost({ ...load.hostOptions, root: load.host.root })
      samples.push({ 'The store once pruned, kB': (await measurePrunedBytes(load.host)) / 1000 })
    }
  }
  const work = await load.finish()
  const notices = getLoggedNotices(readStoredEvents(load.host.home, caller.id))
  const restarts = { total: reasons.length, ...countLostAndRepeated(reasons, notices) }
  return { name: `${samples.length} kills`, work: { ...work, restarts }, samples }
}

async function soakWithoutKills(endsAt) {
  const [load, random] = [await SoakLoad.prepare(), createSeededRandom(`${SEED} browser`)]
  async function runSoak(subject) {
    const { host } = subject
    await load.start(host)
    const samples = []
    let kills = 0
    while (getTimeMs() < endsAt) {
      await sleep(SAMPLE_INTERVAL_MS)
      const { rss, heapTotal } = await subject.readMemoryUsage()
      samples.push({
        'Memory outside the JavaScript heap, MB': (rss - heapTotal) / MB,
        'The JavaScript heap, MB': heapTotal / MB,
        Descriptors: countNonSessionDescriptors(host),
        Threads: readdirSync(`/proc/${host.pid}/task`).length,
      })
      const browser = random() < 0.15 && findBrowserProcess(host)
      if (browser) kills += process.kill(browser.pid, 'SIGKILL')
    }
    return { name: `one host, its browser killed ${kills} times`, work: await load.finish(), samples }
  }
  return withSubject(runSoak, load.hostOptions)
}

function reportSoak(report, { name, work, samples }) {
  const kinds = Object.entries(work)
  const sumCounts = (key) => kinds.reduce((total, [, counts]) => total + counts[key], 0)
  const errorCount = sumCounts('lost') + sumCounts('repeated')
  if (errorCount > 0) console.error(JSON.stringify(work))
  report.addFigure({
    name: `Soak, ${name}`,
    measured: `${sumCounts('lost')} lost, ${sumCounts('repeated')} repeated`,
    baseline: kinds.map(([kind, { total }]) => `${total} ${kind}`).join(', '),
    target: '0 lost, 0 repeated',
    isMet: errorCount === 0 && kinds.every(([, { total, hasStalled }]) => total > 0 && !hasStalled),
  })
  const quarterLength = samples.length / 4
  const secondQuarter = computeMedians(samples.slice(quarterLength, 2 * quarterLength))
  const lastQuarter = computeMedians(samples.slice(3 * quarterLength))
  for (const figure of Object.keys(samples[0])) {
    report.addFigure({
      name: `Soak: ${figure}`,
      measured: `${Math.round(lastQuarter[figure])} in the last quarter`,
      baseline: `${Math.round(secondQuarter[figure])} in the second`,
      target: `${MAX_GROWTH_RATIO}×`,
      isMet: lastQuarter[figure] <= secondQuarter[figure] * MAX_GROWTH_RATIO,
    })
  }
}

export async function runBenchmark(report) {
  const endsAt = getTimeMs() + SOAK_MS
  for (const result of await Promise.all([soakWithKills(endsAt), soakWithoutKills(endsAt)])) reportSoak(report, result)
}
