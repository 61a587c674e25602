// From a condition becoming true to the model request, beside the host's floor and `wait-on`; and idle waits' CPU cost.
import { setTimeout as sleep } from 'node:timers/promises'
import { startWait } from '../scripts/harness/clients/waits.mjs'
import { TargetFactory } from '../scripts/harness/scenarios/conditions.mjs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { compareWithFloor, formatMs, formatWithP95 } from './support/report.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'
import { loadWaitOn, WAIT_ON_VERSION } from './support/wait-on.mjs'

const WAKES = 15
/** Lets the host finish the previous turn's work. */
const MIN_PAUSE_MS = 20

const IDLE_SESSIONS = 20
const IDLE_WAITS_PER_SESSION = 5
const TARGET_EXTRA_PERCENT = 0.1
/** `[name, warmUpMs, windowMs]`, in sequence. A host continues to compile and collect garbage after its last turn. */
const IDLE_WINDOWS = [
  ['in their first minute', 25_000, 20_000],
  ['after their first minute', 20_000, 20_000],
]

const CONTENT = 'x'.repeat(1000)
const NOTIFIED_KINDS = {
  'path, an empty file': (factory, host) => factory.createPath(host),
  'path, 1 kB renamed to it': (factory, host) => factory.createRenamedPath(host, CONTENT),
  'path, 1 kB written to it': (factory, host) => factory.createPath(host, CONTENT),
  pid: (factory) => factory.createPid(),
  job_id: (factory, host, session) => factory.createJob(host, session),
  event: (factory) => factory.createEvent(),
}
const POLLED_KINDS = { port: (factory) => factory.createPort(), url: (factory) => factory.createUrl() }

/** Each batch starts one wait of each kind in each of its sessions, and satisfies them within `spanMs`. */
const DELAY_CASES = [
  { suffix: '', kinds: NOTIFIED_KINDS, sessionsPerBatch: 1, spanMs: 750 },
  { suffix: '', kinds: POLLED_KINDS, sessionsPerBatch: 1, spanMs: 1000 },
  // With the time to start the waits, the span covers their first minute.
  { suffix: `, ${2 * WAKES} waits started together`, kinds: POLLED_KINDS, sessionsPerBatch: WAKES, spanMs: 54_000 },
]

const UNPOLLED_IDLE_KINDS = [...Object.values(NOTIFIED_KINDS).slice(2), () => ({ condition: { after_s: 3600 } })]
const ALL_IDLE_KINDS = [
  ...UNPOLLED_IDLE_KINDS,
  ...Object.values(POLLED_KINDS),
  (factory, host) => factory.createCommand(host),
]

const formatPercent = (value) => `${value.toFixed(3)}%`

async function withTargets(use) {
  using factory = await TargetFactory.start()
  // The default credits, because a wait needs none.
  return await withSubject((subject) => use(subject, factory), { config: {}, patch: [factory.eventsRow] })
}

/** Starts a wait on `target`, and `wait-on` with its default stabilization window and with none. */
async function startTrial({ waitOn, session, kind, target }) {
  const note = `Measured ${kind}.`
  await startWait(session, { conditions: [target.condition], note })
  const timeWaitOn = (options) => waitOn({ resources: [target.resource], ...options }).then(getTimeMs)
  return { session, kind, target, note, peers: target.resource ? [{}, { window: 0 }].map(timeWaitOn) : [] }
}

/** Satisfies the batch's conditions one at a time, each at a random instant in its share of `spanMs`. */
async function measureBatch(subject, factory, { waitOn, kinds, sessionsPerBatch, spanMs }) {
  const trials = []
  await repeatSerially(sessionsPerBatch, async () => {
    const session = await subject.host.createSession()
    for (const [kind, createTarget] of Object.entries(kinds))
      trials.push(
        await startTrial({ waitOn, session, kind, target: await createTarget(factory, subject.host, session) }),
      )
  })
  const startedAt = getTimeMs()
  return repeatSerially(trials.length, async (index) => {
    const { session, kind, target, note, peers } = trials[index]
    await sleep(Math.max(MIN_PAUSE_MS, startedAt + ((index + Math.random()) * spanMs) / trials.length - getTimeMs()))
    const satisfiedAt = getTimeMs()
    await target.satisfy()
    const delayMs = await subject.measureWake(note, satisfiedAt, session)
    await sleep(MIN_PAUSE_MS)
    return { kind, delayMs, floorMs: await subject.wakeDirectly('', session), satisfiedAt, peers }
  })
}

async function measureDelays(subject, factory, options) {
  const batchCount = WAKES / options.sessionsPerBatch
  const results = (await repeatSerially(batchCount, () => measureBatch(subject, factory, options))).flat()
  for (const result of results)
    result.peerDelays = (await Promise.all(result.peers)).map((at) => at - result.satisfiedAt)
  return Map.groupBy(results, ({ kind }) => kind)
}

function compareWithPeer(delayMs, peerMs) {
  return { target: `half of wait-on = ${formatMs(peerMs / 2)}`, isMet: delayMs <= peerMs / 2 }
}

function addDelayFigure(report, { kind, suffix }, results) {
  const [delays, floors] = [results.map(({ delayMs }) => delayMs), results.map(({ floorMs }) => floorMs)]
  const peerMedians = results[0].peerDelays.map((_, index) =>
    computeMedian(results.map(({ peerDelays }) => peerDelays[index])),
  )
  const [defaultMs, zeroWindowMs] = peerMedians
  const peerText =
    peerMedians.length > 0
      ? `; wait-on ${WAIT_ON_VERSION} ${formatMs(defaultMs)}, with window 0 ${formatMs(zeroWindowMs)}`
      : ''
  report.addFigure({
    name: `Condition to model request, ${kind}${suffix}`,
    measured: formatWithP95(delays),
    baseline: `host floor ${formatWithP95(floors)}${peerText}`,
    ...(kind in POLLED_KINDS
      ? compareWithPeer(computeMedian(delays), defaultMs)
      : compareWithFloor(computeMedian(delays), computeMedian(floors))),
  })
}

/** Resolves to the host's CPU percentage in each of `IDLE_WINDOWS`. Without `hasWaits`, it has only as many turns. */
function measureIdleCpu({ kinds, hasWaits }) {
  return withTargets(async (subject, factory) => {
    const { host } = subject
    await repeatSerially(IDLE_SESSIONS, async (sessionIndex) => {
      const session = await host.createSession()
      await repeatSerially(IDLE_WAITS_PER_SESSION, async (index) => {
        const createTarget = kinds[(sessionIndex * IDLE_WAITS_PER_SESSION + index) % kinds.length]
        const { condition } = await createTarget(factory, host, session)
        await (hasWaits ? startWait(session, { conditions: [condition] }) : session.callTool('job_list'))
      })
    })
    const requestCount = host.model.requests.length
    const percentages = []
    for (const [, warmUpMs, windowMs] of IDLE_WINDOWS)
      percentages.push(await subject.measureCpuPercent(warmUpMs, windowMs))
    if (host.model.requests.length > requestCount) throw new Error('An idle wait woke its agent.')
    return percentages
  })
}

async function addIdleFigures(report) {
  const mixes = Object.entries({
    'of every kind': ALL_IDLE_KINDS,
    'without port, url and command': UNPOLLED_IDLE_KINDS,
  })
  // Each mix has its own baseline, because the host's cost depends on the number of bash jobs.
  const measureMix = ([, kinds]) => Promise.all([true, false].map((hasWaits) => measureIdleCpu({ kinds, hasWaits })))
  for (const [mixIndex, [waiting, baseline]] of (await Promise.all(mixes.map(measureMix))).entries()) {
    for (const [index, [windowName]] of IDLE_WINDOWS.entries()) {
      report.addFigure({
        name: `${IDLE_SESSIONS * IDLE_WAITS_PER_SESSION} idle waits ${mixes[mixIndex][0]}, ${windowName}`,
        measured: `${formatPercent(waiting[index])} of a core`,
        baseline: `no wait ${formatPercent(baseline[index])}`,
        target: `under +${TARGET_EXTRA_PERCENT}% = ${formatPercent(baseline[index] + TARGET_EXTRA_PERCENT)}`,
        isMet: waiting[index] - baseline[index] < TARGET_EXTRA_PERCENT,
      })
    }
  }
}

export async function runBenchmark(report) {
  const waitOn = loadWaitOn()
  for (const { suffix, ...options } of DELAY_CASES) {
    const resultsByKind = await withTargets((subject, factory) =>
      measureDelays(subject, factory, { waitOn, ...options }),
    )
    for (const [kind, results] of resultsByKind) addDelayFigure(report, { kind, suffix }, results)
  }
  await addIdleFigures(report)
}
