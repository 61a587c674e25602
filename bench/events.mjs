// A posted event's latency to the model, the events stored per second, and the slowdown in a large store.
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { getStorePath } from '../scripts/harness/clients/store.mjs'
import { findFreePort } from '../scripts/harness/util/ports.mjs'
import { createTempDirectory } from '../scripts/harness/util/scratch.mjs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { copyNewestEvent } from './support/copy-event.mjs'
import { compareWithFloor, formatWithP95 } from './support/report.mjs'
import { measurePostRate, Sender, TOKEN } from './support/sender.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const scaleSize = (size) => Math.ceil(size * Number(process.env.EVENTS_SCALE ?? 1))

const WAKES = 21
const CONNECTIONS = 32
const RUNS = 5
const EVENTS_PER_RUN = scaleSize(3000)
/** Short runs, since they fill the store that is meant to be nearly empty. */
const EVENTS_PER_GROWTH_RUN = scaleSize(3000)
const SMALL_COUNT = 100
const LARGE_WAIT_COUNT = scaleSize(100_000)
const LARGE_EVENT_COUNT = scaleSize(1_000_000)
const WAITS_PER_SESSION = 1000

const TARGET_RATE = 5000
const TARGET_TIMES_PLAIN = { 'no wait matches': 3, 'each is delivered': 4 }
const TARGET_SLOWDOWN = 1.5

const formatCount = (value) => Math.round(value).toLocaleString('en-US')

const buildEvent = (commit) => ({
  type: 'build.finished',
  source: 'ci',
  source_event_id: randomUUID(),
  build: { commit, branch: 'main', conclusion: 'success', url: 'https://ci.example/builds/12345' },
})
const buildWait = (commit) => ({ expected_event: 'build.finished', match: { 'build.commit': commit }, lookback_s: 0 })

const AWAITED_COMMIT = 'awaited'
const CASES = { 'no wait matches': () => buildEvent('other'), 'each is delivered': () => buildEvent(AWAITED_COMMIT) }

async function registerWaits(session, waits) {
  const { text, isError } = await session.callToolDetailed('relay_register_waits', { waits, keep_existing: true })
  if (isError) throw new Error(text)
}

/** Calls `use` with a subject whose agent has a `repeat` wait, and with the ingress port. */
async function withIngress(use) {
  const port = await findFreePort()
  const config = { ingressToken: TOKEN, ingressListen: `127.0.0.1:${port}`, globalEventsPerMinute: 1_000_000 }
  async function registerAndUse(subject) {
    await registerWaits(subject.session, [{ ...buildWait(AWAITED_COMMIT), repeat: true }])
    return use({ subject, port })
  }
  return withSubject(registerAndUse, { patch: [{ id: 'dsh-watch-events', config }] })
}

async function withPlainServer(use) {
  const config = { port: await findFreePort(), path: join(createTempDirectory('plain'), 'events.sqlite') }
  const plugin = { path: new URL('support/plain-server.mjs', import.meta.url), config }
  return withSubject(() => use({ port: config.port }), { plugins: [plugin] })
}

/** The rate of each server over alternating runs, WAL checkpoints included. The first run is a warm-up. */
async function measureRates(servers, run) {
  const rates = servers.map(() => [])
  await repeatSerially(1 + RUNS, async () => {
    for (const [index, { port }] of servers.entries()) {
      rates[index].push(await measurePostRate(port, { connections: CONNECTIONS, ...run }))
    }
  })
  return rates.map((runs) => RUNS / runs.slice(1).reduce((sum, rate) => sum + 1 / rate, 0))
}

async function measureLatency(report, { subject, port }) {
  const sender = await Sender.connect(port)
  const [posted, floor] = [[], []]
  const sleepRandomly = () => sleep(50 + Math.random() * 300)
  await repeatSerially(WAKES, async () => {
    await sleepRandomly()
    const event = buildEvent(AWAITED_COMMIT)
    const postedAt = getTimeMs()
    await sender.postEvent(event)
    posted.push(await subject.measureWake(event.source_event_id, postedAt))
    await sleepRandomly()
    floor.push(await subject.wakeDirectly())
  })
  sender.close()
  report.addFigure({
    name: 'POST to model request',
    measured: formatWithP95(posted),
    baseline: `host floor ${formatWithP95(floor)}`,
    ...compareWithFloor(computeMedian(posted), computeMedian(floor)),
  })
}

async function measureRate(report, dshWatch, plain) {
  await dshWatch.subject.session.holdRequest()
  for (const [name, nextEvent] of Object.entries(CASES)) {
    const [rate, plainRate] = await measureRates([dshWatch, plain], { count: EVENTS_PER_RUN, nextEvent })
    report.addFigure({
      name: `Durable events on ${CONNECTIONS} connections, ${name}`,
      measured: `${formatCount(rate)}/s, ${(rate / plainRate).toFixed(1)}×`,
      baseline: `Node and SQLite ${formatCount(plainRate)}/s`,
      target: `${formatCount(TARGET_RATE)}/s and ${TARGET_TIMES_PLAIN[name]}×`,
      isMet: rate >= TARGET_RATE && rate >= TARGET_TIMES_PLAIN[name] * plainRate,
    })
  }
}

/** Registers the waits through the tool, posts one event, and copies its row. */
async function fillStore({ subject, port }, { waits, events }) {
  for (let first = 0; first < waits; first += WAITS_PER_SESSION) {
    const length = Math.min(WAITS_PER_SESSION, waits - first)
    const batch = Array.from({ length }, (_, index) => buildWait(`commit-${first + index}`))
    await registerWaits(await subject.host.createSession(), batch)
  }
  await measurePostRate(port, { connections: 1, count: 1, nextEvent: CASES['no wait matches'] })
  await copyNewestEvent(getStorePath(subject.host, 'sdk'), events - 1)
}

async function measureGrowth(report, small, large) {
  await fillStore(small, { waits: SMALL_COUNT, events: SMALL_COUNT })
  await fillStore(large, { waits: LARGE_WAIT_COUNT, events: LARGE_EVENT_COUNT })
  for (const { subject } of [small, large]) await subject.session.holdRequest()
  for (const [name, nextEvent] of Object.entries(CASES)) {
    const rates = await measureRates([small, large], { count: EVENTS_PER_GROWTH_RUN, nextEvent })
    const [smallStoreMicros, largeStoreMicros] = rates.map((rate) => 1e6 / rate)
    report.addFigure({
      name: `An event among ${formatCount(LARGE_WAIT_COUNT)} waits and ${formatCount(LARGE_EVENT_COUNT)} events, ${name}`,
      measured: `${formatCount(largeStoreMicros)} µs, ${(largeStoreMicros / smallStoreMicros).toFixed(2)}×`,
      baseline: `among ${SMALL_COUNT} of each ${formatCount(smallStoreMicros)} µs`,
      target: `${TARGET_SLOWDOWN}×`,
      isMet: largeStoreMicros <= TARGET_SLOWDOWN * smallStoreMicros,
    })
  }
}

export async function runBenchmark(report) {
  await withIngress((dshWatch) => measureLatency(report, dshWatch))
  await withIngress((dshWatch) => withPlainServer((plain) => measureRate(report, dshWatch, plain)))
  await withIngress((small) => withIngress((large) => measureGrowth(report, small, large)))
}
