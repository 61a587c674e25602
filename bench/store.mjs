// Whether the boot and the first POST slow down as the store grows.
import { randomUUID } from 'node:crypto'
import { statSync } from 'node:fs'
import { getStorePath } from '../scripts/harness/clients/store.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { sendPostRequest } from '../scripts/harness/scenarios/event-rounds.mjs'
import { findFreePort } from '../scripts/harness/util/ports.mjs'
import { BOOT_TIMEOUT_MS, getTimeMs, waitUntil } from '../scripts/harness/util/time.mjs'
import { copyNewestEvent } from './support/copy-event.mjs'
import { MB } from './support/logs.mjs'
import { formatMs, formatWithRange } from './support/report.mjs'
import { computeMedian, repeatSerially } from './support/statistics.mjs'

const TOKEN = 'store-benchmark-token'
/** About 100 MB. */
const SMALL_EVENT_COUNT = Math.ceil(70_000 * Number(process.env.STORE_SCALE ?? 1))
const SIZE_RATIO = 10
const PADDING = 'x'.repeat(1000)
const BOOTS = 7
const TARGET_BOOT_SLOWDOWN = 1.1
const TARGET_POST_MARGIN_MS = 50

/** Resolves to the duration of the first request that the host accepts a connection for. */
function timeFirstPost({ url }) {
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
  async function tryPost() {
    const body = JSON.stringify({ type: 'build.finished', source_event_id: randomUUID(), log: PADDING })
    const startedAt = getTimeMs()
    const response = await sendPostRequest(url, headers, body).catch(() => undefined)
    if (response && response.status !== 200) throw new Error(response.text)
    return response && getTimeMs() - startedAt
  }
  return waitUntil(tryPost, { timeout: BOOT_TIMEOUT_MS, interval: 5 })
}

async function prepareHome(eventCount) {
  const ingress = { ingressToken: TOKEN, ingressListen: `127.0.0.1:${await findFreePort()}` }
  const options = { patch: [{ id: 'dsh-watch-events', config: ingress }] }
  const url = `http://${ingress.ingressListen}/api/relay/events`
  const host = await startHost(options)
  await timeFirstPost({ url }).finally(host.stop)
  const path = getStorePath(host, 'sdk')
  await copyNewestEvent(path, eventCount - 1)
  const size = `${Math.round(statSync(path).size / MB)} MB`
  return { options: { ...options, root: host.root }, url, size, bootTimes: [], postTimes: [] }
}

async function measureBoot(home) {
  const startedAt = getTimeMs()
  const booting = startHost(home.options)
  try {
    home.postTimes.push(await timeFirstPost(home))
    home.bootTimes.push(getTimeMs() - startedAt)
  } finally {
    await (await booting).stop()
  }
}

export async function runBenchmark(report) {
  const [small, large] = [await prepareHome(SMALL_EVENT_COUNT), await prepareHome(SIZE_RATIO * SMALL_EVENT_COUNT)]
  await repeatSerially(BOOTS, async (index) => {
    for (const home of index % 2 ? [large, small] : [small, large]) await measureBoot(home)
  })
  function addFigure(name, key, target, limitMs) {
    report.addFigure({
      name: `${name}, with a store of ${large.size}`,
      measured: formatWithRange(large[key]),
      baseline: `${small.size} ${formatWithRange(small[key])}`,
      target: `${target} = ${formatMs(limitMs)}`,
      isMet: computeMedian(large[key]) <= limitMs,
    })
  }
  const [bootMs, postMs] = [small.bootTimes, small.postTimes].map((times) => computeMedian(times))
  addFigure('Start to the first stored event', 'bootTimes', `${TARGET_BOOT_SLOWDOWN}×`, TARGET_BOOT_SLOWDOWN * bootMs)
  addFigure('First POST after a boot', 'postTimes', `+${TARGET_POST_MARGIN_MS} ms`, postMs + TARGET_POST_MARGIN_MS)
}
