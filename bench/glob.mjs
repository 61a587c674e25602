// What a glob writes to the store for a few active files, among few and many idle ones.
import { appendFileSync, mkdirSync, statSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { getStorePath, queryStore } from '../scripts/harness/clients/store.mjs'
import { getTimeMs, waitUntil } from '../scripts/harness/util/time.mjs'
import { withSubject } from './support/subject.mjs'

const PROFILE = 'sdk'
const FILE_COUNTS = [900, 9000]
const ACTIVE_FILE_COUNT = 3
const LINE = `${'INFO request served'.padEnd(49, '.')}\n`
const [WARM_UP_SECONDS, MEASURED_SECONDS] = [2, 10]
const MAX_IDLE_CPU_PERCENT = 3
const MAX_RATIO = 1.5

/** Resolves to the bytes per second by which the store's write-ahead log grows. */
async function measureWriteRate(subject, fileCount) {
  const getLogPath = (index) => subject.resolvePath(`logs/${index}.log`)
  const appendLines = async (seconds) => {
    for (let index = 0; index < seconds * ACTIVE_FILE_COUNT; index++) {
      appendFileSync(getLogPath(index % ACTIVE_FILE_COUNT), LINE)
      await sleep(1000 / ACTIVE_FILE_COUNT)
    }
  }
  mkdirSync(subject.resolvePath('logs'))
  for (let index = 0; index < fileCount; index++) writeFileSync(getLogPath(index), LINE.repeat(2))
  await subject.startWatch({ source: 'file', path: 'logs/*.log', pattern: 'ERROR' })
  const waitForRead = async (marker) => {
    appendFileSync(getLogPath(0), `${marker}\n`)
    await subject.measureWake(marker, getTimeMs())
  }
  await waitForRead('ERROR before')
  // A watch that is still listing its files saves less often.
  await waitUntil(async () => (await subject.measureCpuPercent(0, 1000)) < MAX_IDLE_CPU_PERCENT, { timeout: 120_000 })
  await appendLines(WARM_UP_SECONDS)
  const [[isBusy]] = queryStore(subject.host, PROFILE, 'PRAGMA wal_checkpoint(TRUNCATE)')
  if (isBusy) throw new Error('The write-ahead log could not be truncated.')
  const startedAt = getTimeMs()
  await appendLines(MEASURED_SECONDS)
  const { size } = statSync(`${getStorePath(subject.host, PROFILE)}-wal`)
  const seconds = (getTimeMs() - startedAt) / 1000
  await waitForRead('ERROR after')
  if (size === 0) throw new Error('No checkpoint was written.')
  return size / seconds
}

export async function runBenchmark(report) {
  const rates = []
  for (const fileCount of FILE_COUNTS) {
    rates.push(await withSubject((subject) => measureWriteRate(subject, fileCount), { profile: PROFILE }))
  }
  const [baseline, measured] = rates.map((rate) => `${(rate / 1000).toFixed(1)} kB/s`)
  report.addFigure({
    name: `Checkpoint writes, a glob of ${FILE_COUNTS[1]} files with ${LINE.length * ACTIVE_FILE_COUNT} B/s of new lines`,
    measured,
    baseline: `${FILE_COUNTS[0]} files ${baseline}`,
    target: `${MAX_RATIO} times the baseline`,
    isMet: rates[1] <= MAX_RATIO * rates[0],
  })
}
