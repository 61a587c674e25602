// Large inputs: many watches and sessions, a long session log, and large events.
import { appendFileSync, statSync } from 'node:fs'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { findSessionLog } from '../scripts/harness/clients/session-log.mjs'
import { callPageApi } from '../scripts/harness/clients/ui.mjs'
import { findFreePort } from '../scripts/harness/util/ports.mjs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { MB } from './support/logs.mjs'
import { compareWithFloor, formatMs } from './support/report.mjs'
import { Sender, TOKEN } from './support/sender.mjs'
import { computeMedian, computeMedians, measureDurations, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const WAKES = 11
const [SESSIONS, WATCHES_PER_SESSION] = [60, 8]
const IDLE_MS = 15_000
const LOG_MB = 100

/** Measures `send(marker)`, which must wake the agent with `marker`, alternately with the host floor. */
async function measureWakes(subject, send) {
  const runs = await repeatSerially(WAKES, async () => {
    const marker = `ERROR ${crypto.randomUUID()}`
    const [latency] = await Promise.all([subject.measureWake(marker, getTimeMs()), send(marker)])
    return { latency, floor: await subject.wakeDirectly() }
  })
  const { latency, floor } = computeMedians(runs)
  return { measured: formatMs(latency), baseline: `host floor ${formatMs(floor)}`, ...compareWithFloor(latency, floor) }
}

const measureMedianDuration = async (call) => computeMedian(await measureDurations(WAKES, call))

const measureIdleCpu = async (subject) => `${(await subject.measureCpuPercent(IDLE_MS, IDLE_MS)).toFixed(2)}%`

async function measureManyWatches(subject, report) {
  const { host } = subject
  const sessions = [subject.session, ...(await repeatSerially(SESSIONS - 1, () => host.createSession()))]
  const baselineCpu = await measureIdleCpu(subject)
  const getLogPaths = (index) =>
    Array.from({ length: WATCHES_PER_SESSION }, (_, watchIndex) => subject.resolvePath(`${index}-${watchIndex}.log`))
  for (const [index, session] of sessions.entries()) {
    for (const path of getLogPaths(index)) {
      appendFileSync(path, 'started\n')
      await session.callTool('watch', { source: 'file', path, pattern: 'ERROR' })
    }
  }
  const name = `${SESSIONS * WATCHES_PER_SESSION} watches in ${SESSIONS} sessions`
  const { watches } = await callPageApi(host, { type: 'watches' })
  if (watches.length !== SESSIONS * WATCHES_PER_SESSION) throw new Error(`Only ${watches.length} watches were armed.`)
  report.addFigure({
    name: `${name}, idle`,
    measured: `${await measureIdleCpu(subject)} of a core`,
    baseline: `no watch ${baselineCpu}`,
  })
  const wake = await measureWakes(subject, (marker) => appendFileSync(getLogPaths(0)[0], `${marker}\n`))
  report.addFigure({ name: `${name}, a wake`, ...wake })
  const page = await measureMedianDuration(() => callPageApi(host, { type: 'watches' }))
  const status = await measureMedianDuration(() => runCli(host, ['status']))
  report.addFigure({
    name: `${name}, listed`,
    measured: `the page ${formatMs(page)}; \`status\` ${formatMs(status)}`,
    baseline: `an empty request ${formatMs(await measureMedianDuration(() => callPageApi(host, { type: 'approval', session: '', call: '' })))}`,
  })
}

async function measureLongLog(subject, report) {
  const path = subject.resolvePath('app.log')
  await subject.startWatch({ source: 'file', path, pattern: 'ERROR' })
  await subject.padLog(LOG_MB * MB)
  const { size } = statSync(findSessionLog(subject.host.home, subject.session.id))
  if (size < LOG_MB * MB) throw new Error(`The session's log has only ${size} bytes.`)
  const wake = await measureWakes(subject, (marker) => appendFileSync(path, `${marker}\n`))
  report.addFigure({ name: `A wake in a ${LOG_MB} MB session log`, ...wake })
}

async function measureLargeEvents(subject, report, ownPort) {
  await subject.session.callTool('relay_register_waits', {
    waits: [{ expected_event: 'push', match: { ok: 1 }, repeat: true }],
  })
  const buildCommit = (id) => ({ id, message: `修复 issue ${id}\n\n${'details '.repeat(20)}`, author: { name: 'a' } })
  const webPort = Number(new URL(subject.host.client.origin).port)
  for (const megabytes of [1, 10]) {
    const commits = Array.from({ length: megabytes * 4500 }, (_, id) => buildCommit(id))
    const figures = []
    for (const port of [ownPort, webPort]) {
      const sender = await Sender.connect(port)
      figures.push(await measureWakes(subject, (marker) => sender.postEvent({ type: 'push', ok: 1, marker, commits })))
      sender.close()
    }
    const [own, web] = figures
    const parse = await measureMedianDuration(() => JSON.parse(JSON.stringify(commits)))
    report.addFigure({
      name: `POST to model request, a ${megabytes} MB event`,
      measured: `${own.measured}; by the web server ${web.measured}`,
      baseline: `${own.baseline}; Node writes and parses it in ${formatMs(parse)}`,
    })
  }
}

export async function runBenchmark(report) {
  await withSubject((subject) => measureManyWatches(subject, report), { profile: 'web' })
  await withSubject((subject) => measureLongLog(subject, report))
  const port = await findFreePort()
  const config = { ingressToken: TOKEN, ingressListen: `127.0.0.1:${port}`, ingressMaxBodyBytes: 16 * MB }
  const options = { profile: 'web', patch: [{ id: 'dsh-watch-events', config }] }
  await withSubject((subject) => measureLargeEvents(subject, report, port), options)
}
