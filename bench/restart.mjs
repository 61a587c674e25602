// Whether repeated restarts lose messages, refuse posts or leak resources, and how long the port stays closed.
import { readdirSync, readFileSync } from 'node:fs'
import { connect } from 'node:net'
import { getLoggedNotices } from '../scripts/harness/clients/notices.mjs'
import { WebClient } from '../scripts/harness/clients/web-client.mjs'
import { DshProcess } from '../scripts/harness/host/dsh-process.mjs'
import { createHostEnv, FULL_ACCESS_ENV } from '../scripts/harness/host/environment.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { EventPoster } from '../scripts/harness/scenarios/event-poster.mjs'
import { parseEventNumbers } from '../scripts/harness/scenarios/event-rounds.mjs'
import { findFreePort } from '../scripts/harness/util/ports.mjs'
import { BOOT_TIMEOUT_MS, getTimeMs, waitUntil, withTimeout } from '../scripts/harness/util/time.mjs'
import { formatWithRange } from './support/report.mjs'
import { computeMedian, countLostAndRepeated, repeatSerially } from './support/statistics.mjs'

const ROUNDS = Number(process.env.RESTART_ROUNDS ?? 50)
const COLD_BOOTS = Math.min(ROUNDS, 9)
const POSTING_ROUNDS = Math.min(ROUNDS, 5)
const TOKEN = 'restart-benchmark-token'
const TARGET_RATIO = 1.25
const PROBE_INTERVAL_MS = 10

const formatReason = (round) => `Benchmark round ${round}.`
const isContinuation = (text) => text.startsWith('RESTART-CONTINUE')

function isPortOpen(port) {
  return new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1').on('error', () => resolve(false))
    socket.on('connect', () => {
      socket.destroy()
      resolve(true)
    })
  })
}

/** Resolves to the time at which the port is first seen in `state`. */
async function waitForPortState(state, port) {
  const isInState = async () => (await isPortOpen(port)) === (state === 'open')
  await waitUntil(isInState, { timeout: BOOT_TIMEOUT_MS, interval: PROBE_INTERVAL_MS })
  return getTimeMs()
}

/** The resources that must not grow, keyed by their labels in the report. */
const readFootprint = (pid) => ({
  'Open descriptors': readdirSync(`/proc/${pid}/fd`).length,
  'Command line bytes': readFileSync(`/proc/${pid}/cmdline`).length,
  'Environment bytes': readFileSync(`/proc/${pid}/environ`).length,
})

async function restartHost(host, session, port, round) {
  const reason = formatReason(round)
  await session.sendPrompt(`CALL dsh_restart ${JSON.stringify({ reason })}`)
  const closedAt = await waitForPortState('closed', port)
  const closedMs = (await waitForPortState('open', port)) - closedAt
  const isAwaited = ({ blocks }) => blocks.some(({ text = '' }) => isContinuation(text) && text.includes(reason))
  // After a timeout, the missing message is counted as lost from the session's log.
  await session.waitForRequest(isAwaited, { timeout: BOOT_TIMEOUT_MS }).catch(console.error)
  await session.waitForIdle()
  return { closedMs, footprint: readFootprint(host.pid) }
}

/** From starting dsh on the stopped host's home until its port is open. */
async function timeColdBoot(host, port) {
  const startedAt = getTimeMs()
  const dsh = new DshProcess(['--profile', 'web', ...WebClient.launchArguments, '--port', String(port)], {
    cwd: host.workspace,
    env: { ...createHostEnv(host.home), ...FULL_ACCESS_ENV },
  })
  try {
    const booted = withTimeout(BOOT_TIMEOUT_MS, WebClient.connect(dsh), () => `dsh has not booted:\n${dsh.stderr}`)
    const [openAt] = await Promise.all([waitForPortState('open', port), booted])
    return openAt - startedAt
  } finally {
    dsh.child.kill('SIGTERM')
    await dsh.exited
  }
}

function reportMessages(report, notices) {
  const reasons = Array.from({ length: ROUNDS }, (_, round) => formatReason(round))
  const { lost, repeated } = countLostAndRepeated(reasons, notices.filter(isContinuation))
  report.addFigure({
    name: `Continue messages in ${ROUNDS} restarts`,
    measured: `${lost} lost, ${repeated} repeated`,
    baseline: '',
    target: '0 lost, 0 repeated',
    isMet: lost + repeated === 0,
  })
}

/** Compares medians, because a connection or a file may happen to be open when a sample is taken. */
function reportGrowth(report, footprints) {
  const windowSize = Math.ceil(ROUNDS / 5)
  for (const name of Object.keys(footprints[0])) {
    const sizes = footprints.map((sample) => sample[name])
    const [first, last] = [computeMedian(sizes.slice(0, windowSize)), computeMedian(sizes.slice(-windowSize))]
    report.addFigure({
      name: `${name} after a restart`,
      measured: `${last} in the last ${windowSize}`,
      baseline: `${first} in the first ${windowSize}`,
      target: 'no growth',
      isMet: last <= first,
    })
  }
}

function reportOutage(report, closed, cold) {
  const ratio = computeMedian(closed) / computeMedian(cold)
  report.addFigure({
    name: "Web server's port closed in a restart",
    measured: `${formatWithRange(closed)}, ${ratio.toFixed(2)}×`,
    baseline: `cold boot ${formatWithRange(cold)}`,
    target: `${TARGET_RATIO}× cold boot`,
    isMet: ratio <= TARGET_RATIO,
  })
}

/** Posts to both ports through more restarts, and compares the accepted events with the waiting session's log. */
async function reportPosts(report, host, caller, port, ingressOrigin) {
  const waiter = await host.createSession()
  await waiter.callTool('relay_register_waits', { waits: [{ expected_event: 'tick', repeat: true }] })
  const cases = ['new', 'keep-alive'].map((kind) => {
    const options = { keepAlive: kind === 'keep-alive', intervalMs: 50 }
    const startPoster = (name, origin) => new EventPoster(`${name}-${kind}`, origin, TOKEN, options)
    return { kind, ingress: startPoster('ingress', ingressOrigin), web: startPoster('web', host.client.origin) }
  })
  await repeatSerially(POSTING_ROUNDS, (round) => restartHost(host, caller, port, ROUNDS + round))
  const posters = cases.flatMap(({ ingress, web }) => [ingress, web])
  await Promise.all(posters.map((poster) => poster.stop()))
  function formatRefusals({ accepted, refusals }) {
    const causes = refusals.length > 0 ? ` (${[...new Set(refusals)].join(', ')})` : ''
    return `${refusals.length} of ${accepted.length + refusals.length}${causes}`
  }
  for (const { kind, ingress, web } of cases) {
    report.addFigure({
      name: `Posts refused in ${POSTING_ROUNDS} restarts, ${kind} connections`,
      measured: `${formatRefusals(ingress)} on ingressListen`,
      baseline: `${formatRefusals(web)} on the web server's port`,
      target: '0',
      isMet: ingress.refusals.length === 0,
    })
  }

  // The prompt also brings the events that are waiting for wake credit.
  await waiter.callTool('job_list')
  const deliveries = Map.groupBy(getLoggedNotices(await waiter.readEvents()).flatMap(parseEventNumbers), String)
  const counts = posters.flatMap(({ accepted }) => accepted).map((number) => deliveries.get(number)?.length ?? 0)
  const [lost, repeated] = [counts.filter((count) => count === 0).length, counts.filter((count) => count > 1).length]
  report.addFigure({
    name: 'Posts accepted in those restarts',
    measured: `${lost} lost, ${repeated} repeated`,
    baseline: `${counts.length} posts`,
    target: '0 lost, 0 repeated',
    isMet: lost + repeated === 0,
  })
}

export async function runBenchmark(report) {
  const ingressListen = `127.0.0.1:${await findFreePort()}`
  const patch = [
    { id: 'dsh-watch-restart', config: { maxRestarts: 1000 } },
    { id: 'dsh-watch-events', config: { ingressToken: TOKEN, ingressListen } },
  ]
  await using host = await startHost({ profile: 'web', patch, env: FULL_ACCESS_ENV })
  const port = Number(new URL(host.client.origin).port)
  const session = await host.createSession()
  const rounds = await repeatSerially(ROUNDS, (round) => restartHost(host, session, port, round))
  await reportPosts(report, host, session, port, `http://${ingressListen}`)
  await host.stop()
  const [closed, footprints] = [rounds.map((round) => round.closedMs), rounds.map((round) => round.footprint)]
  reportMessages(report, getLoggedNotices(await session.readEvents()))
  reportGrowth(report, footprints)
  reportOutage(report, closed, await repeatSerially(COLD_BOOTS, () => timeColdBoot(host, port)))
}
