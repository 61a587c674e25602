// The CPU cost of idle watches, beside a host with none over the same interval.
import { writeFileSync } from 'node:fs'
import { createLogFiles } from './support/feeds.mjs'
import { repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const WATCHES = 8
const TARGET_EXTRA_PERCENT = 0.1
/** A host continues to compile and collect garbage after its last turn. */
const WARM_UP_MS = 40_000
const WINDOW_MS = 20_000

const formatPercent = (value) => `${value.toFixed(3)}%`

function watchFile(subject, index) {
  const path = subject.resolvePath(`quiet-${index}.log`)
  writeFileSync(path, '')
  return subject.startWatch({ source: 'file', path })
}

const watchCommand = (subject) => subject.startWatch({ source: 'command', command: 'sleep 600' })

const watchGlob = (subject, index) =>
  index ? listJobs(subject) : subject.startWatch({ source: 'file', path: createLogFiles(subject).glob })

/** Gives the host without watches as many turns as the others. */
const listJobs = (subject) => subject.session.callTool('job_list')

function measureIdleCpu(prepare) {
  return withSubject(async (subject) => {
    await repeatSerially(WATCHES, (index) => prepare(subject, index))
    const requestCount = subject.session.requests.length
    const cpuPercent = await subject.measureCpuPercent(WARM_UP_MS, WINDOW_MS)
    if (subject.session.requests.length > requestCount) throw new Error('An idle watch woke the agent.')
    return cpuPercent
  })
}

export async function runBenchmark(report) {
  const [none, file, command, glob] = await Promise.all(
    [listJobs, watchFile, watchCommand, watchGlob].map(measureIdleCpu),
  )
  for (const [name, cpuPercent] of [
    [`${WATCHES} idle file watches`, file],
    [`${WATCHES} idle command watches`, command],
    ['An idle glob of 1,000 files', glob],
  ]) {
    report.addFigure({
      name,
      measured: `${formatPercent(cpuPercent)} of a core`,
      baseline: `no watch ${formatPercent(none)}`,
      target: `under +${TARGET_EXTRA_PERCENT}% = ${formatPercent(none + TARGET_EXTRA_PERCENT)}`,
      isMet: cpuPercent - none < TARGET_EXTRA_PERCENT,
    })
  }
}
