// What the bundle costs a host that does not use it: at boot, and in memory.
import { setTimeout as sleep } from 'node:timers/promises'
import { startHost } from '../scripts/harness/host/host.mjs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { MB } from './support/logs.mjs'
import { formatMs } from './support/report.mjs'
import { computeMedians, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const BOOTS = 21
const LOADS = 5
const SETTLE_MS = 2000
const TARGET_MS = 50
const TARGET_MB = 10

const ROWS = ['', '/events', '/restart', '/browser']
const DISABLED_ROWS = ROWS.map((row) => ({ id: `dsh-watch${row.replace('/', '-')}`, disabled: true }))

async function timeBoot(root, patch) {
  const host = await startHost({ root, patch })
  const durationMs = getTimeMs() - host.startedAt
  await host.stop()
  return { durationMs, root: host.root }
}

async function measureBoots() {
  const { root } = await timeBoot(undefined, [])
  return repeatSerially(BOOTS, async () => {
    const without = (await timeBoot(root, DISABLED_ROWS)).durationMs
    return { without, extra: (await timeBoot(root, [])).durationMs - without }
  })
}

async function measureLoad(subject) {
  const measureRssMb = async () => {
    await subject.readMemoryUsage()
    await sleep(SETTLE_MS)
    return (await subject.readMemoryUsage()).rss / MB
  }
  const before = await measureRssMb()
  const durationMs = await subject.loadRows(ROWS.map((row) => `@dshworks/dsh-watch${row}`))
  const extra = (await measureRssMb()) - before
  await subject.startWatch({ source: 'file', path: 'proves-that-it-loaded.log' })
  return { durationMs, before, extra }
}

export async function runBenchmark(report) {
  const boot = computeMedians(await measureBoots())
  const load = computeMedians(await repeatSerially(LOADS, () => withSubject(measureLoad, { patch: DISABLED_ROWS })))
  report.addFigure({
    name: 'Added to a boot',
    measured: `${formatMs(boot.extra)}; loading the rows alone ${formatMs(load.durationMs)}`,
    baseline: `rows disabled ${formatMs(boot.without)}`,
    target: `under ${TARGET_MS} ms`,
    isMet: Math.max(boot.extra, load.durationMs) < TARGET_MS,
  })
  report.addFigure({
    name: 'Added to an idle host',
    measured: `${load.extra.toFixed(1)} MB`,
    baseline: `rows disabled ${load.before.toFixed(0)} MB`,
    target: `under ${TARGET_MB} MB`,
    isMet: load.extra < TARGET_MB,
  })
}
