// The baseline for the load on the host: its event-loop delay and memory with no watch armed.
import { setTimeout as sleep } from 'node:timers/promises'
import { LOG_MB, MB } from './support/logs.mjs'
import { repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const QUIET_MS = 1000
const WAKES = 50
const FULL_NOTICE = ' word'.repeat(800)

const CASES = {
  'No watch, quiet': () => sleep(QUIET_MS),
  [`No watch, ${WAKES} wakes of 4 kB in a row`]: (subject) =>
    repeatSerially(WAKES, () => subject.wakeDirectly(FULL_NOTICE)),
  [`No watch, ${LOG_MB} MB read from a pipe and dropped`]: (subject) => subject.drainPipe(LOG_MB * MB),
}

export async function runBenchmark(report) {
  for (const [name, work] of Object.entries(CASES)) {
    await withSubject(async (subject) => {
      await subject.runMetered(() => work(subject))
      report.addLoad(name, subject.load, { isBaseline: true })
    })
  }
}
