// Whether the events of a downtime are each delivered once when the host is killed repeatedly while it fetches them.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { getLoggedNotices } from '../scripts/harness/clients/notices.mjs'
import { readStoredEvents } from '../scripts/harness/clients/session-log.mjs'
import { queryStore } from '../scripts/harness/clients/store.mjs'
import { createDaemonRow } from '../scripts/harness/host/daemon.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import {
  createSeededRandom,
  waitForDaemonSession,
  waitForHostCondition,
} from '../scripts/harness/scenarios/crash-rounds.mjs'
import { parseEventNumbers } from '../scripts/harness/scenarios/event-rounds.mjs'
import { GithubApi } from '../scripts/harness/senders/github-api.mjs'
import { SvixApi } from '../scripts/harness/senders/svix-api.mjs'
import { BOOT_TIMEOUT_MS } from '../scripts/harness/util/time.mjs'

const EVENT_COUNT = Number(process.env.PULL_EVENTS ?? 1000)
const KILL_COUNT = Number(process.env.PULL_KILLS ?? 20)
const SEED = process.env.CRASH_SEED ?? 1
const TOKEN = 'pull-bench-token'
const BRIEF = 'Wait for ticks.'

/** `maxKillDelayMs` spans one batch. Svix's pages are small, so that its catch-up outlasts the kills. */
const SERVICES = [
  { name: "GitHub's deliveries API", kind: 'github', Api: GithubApi, maxKillDelayMs: 600 },
  { name: 'Svix, with offsets', kind: 'svix', Api: SvixApi, protocol: 'polling-endpoint', maxKillDelayMs: 160 },
  { name: 'Svix, with an iterator', kind: 'svix', Api: SvixApi, protocol: 'poller', maxKillDelayMs: 80 },
]

/** Resolves to the numbers in the session's log, and how many kills left some events unfetched. */
async function runCatchUp({ kind, maxKillDelayMs }, api) {
  const random = createSeededRandom(SEED)
  const sources = { feed: { kind, pull: { url: api.url, token: TOKEN, intervalMs: 500 } } }
  const options = {
    profile: 'daemon',
    config: { maxConsecutiveWakes: 1_000_000, maxWakesPerDay: 0 },
    patch: [createDaemonRow({ brief: BRIEF }), { id: 'dsh-watch-events', config: { sources } }],
  }
  const register = { tool: 'relay_register_waits', args: { waits: [{ expected_event: 'feed.tick', repeat: true }] } }
  let host = await startHost({ ...options, respond: ({ text }) => (text.includes(BRIEF) ? register : 'ok') })
  try {
    const sessionId = await waitForDaemonSession(host)
    await host.model.waitForRequest('"registered":true', { timeout: BOOT_TIMEOUT_MS })
    await waitForHostCondition(host, () => api.requests.length > 0)
    await host.stop()
    for (let number = 0; number < EVENT_COUNT; number++) api.addMessage({ number })

    let servedIndex
    api.on('served', (index) => {
      servedIndex = index
    })
    let catchUpKillCount = 0
    for (let round = 1; round <= KILL_COUNT; round++) {
      servedIndex = -1
      host = await startHost({ ...options, root: host.root })
      await waitForHostCondition(host, () => servedIndex >= (round * EVENT_COUNT) / (KILL_COUNT + 2))
      await sleep(random() * maxKillDelayMs)
      assert.equal((await host.kill('SIGKILL')).signal, 'SIGKILL', host.getStderr())
      const [[storedCount]] = queryStore(host, 'daemon', 'SELECT count(*) FROM events')
      if (storedCount < EVENT_COUNT) catchUpKillCount++
    }

    api.addMessage({ number: 'last' })
    host = await startHost({ ...options, root: host.root })
    await host.model.waitForRequest(({ text }) => parseEventNumbers(text).includes('last'), {
      timeout: BOOT_TIMEOUT_MS,
    })
    await host.stop()
    const numbers = getLoggedNotices(readStoredEvents(host.home, sessionId)).flatMap(parseEventNumbers)
    return { numbers: numbers.filter((number) => number !== 'last'), catchUpKillCount }
  } finally {
    await host.kill()
  }
}

async function measureService(service) {
  const api = await service.Api.start({ token: TOKEN, protocol: service.protocol, maxPageSize: 10 })
  const { numbers, catchUpKillCount } = await runCatchUp(service, api).finally(() => api.close())
  const distinctCount = new Set(numbers).size
  const [lost, repeated] = [EVENT_COUNT - distinctCount, numbers.length - distinctCount]
  const rejectedCount = api.requests.filter(({ status }) => status >= 400).length
  return {
    name: `${service.name}: ${EVENT_COUNT} events sent while the host is down, seed ${SEED}`,
    measured: `${distinctCount} delivered, ${lost} lost, ${repeated} repeated`,
    baseline: `${catchUpKillCount} kills during the catch-up; ${api.requests.length} requests, ${rejectedCount} rejected`,
    target: `${EVENT_COUNT}, each once, with ${KILL_COUNT} kills`,
    isMet: lost === 0 && repeated === 0 && catchUpKillCount === KILL_COUNT,
  }
}

export async function runBenchmark(report) {
  // Concurrently, because each spends most of its time waiting for a rate limit or a lease.
  for (const figure of await Promise.all(SERVICES.map(measureService))) report.addFigure(figure)
}
