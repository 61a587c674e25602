// Kills a daemon repeatedly while numbered events are posted to it with retries, then reads its session's log.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { request } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { getLoggedNotices } from '../clients/notices.mjs'
import { readStoredEvents } from '../clients/session-log.mjs'
import { createDaemonRow } from '../host/daemon.mjs'
import { startHost } from '../host/host.mjs'
import { findFreePort } from '../util/ports.mjs'
import { BOOT_TIMEOUT_MS, getTimeMs, waitUntil } from '../util/time.mjs'
import { createSeededRandom, waitForDaemonSession, waitForHostCondition } from './crash-rounds.mjs'

const TOKEN = 'crash-test-token'
const BRIEF = 'Wait for ticks.'
const SENDER_COUNT = 8
const RESEND_PROBABILITY = 0.05

/** Not `fetch`, which would take more CPU time than the host does. */
export function sendPostRequest(url, headers, body) {
  return new Promise((resolve, reject) =>
    request(url, { method: 'POST', headers }, resolve).on('error', reject).end(body),
  ).then(async (response) => ({ status: response.statusCode, text: await readText(response) }))
}

/** The numbers of the events in a message, whether it shows them or names a file that has them. */
export function parseEventNumbers(text) {
  return [...text.matchAll(/^event_json: (.*)$/gm)].flatMap(([, json]) => {
    const { deliveries, left_out: omitted } = JSON.parse(json)
    const lines = omitted ? readFileSync(omitted.path, 'utf8').trimEnd().split('\n') : []
    assert.equal(
      lines.length,
      omitted?.count ?? 0,
      `${omitted?.path} does not contain the number of events that its message reports.`,
    )
    return [...deliveries, ...lines.map((line) => JSON.parse(line))].map(({ event }) => event.number)
  })
}

/** A daemon with one `repeat` wait, on a port that it keeps across kills. */
export class TickDaemon {
  acknowledgedCount = 0
  retryCount = 0
  #options
  #url
  #sessionId
  #isStopped = false

  static async start() {
    const daemon = new TickDaemon()
    await daemon.#bootAndRegisterWait(await findFreePort())
    return daemon
  }

  /** Posts an event until it is acknowledged, as a webhook's sender does. Resolves to the receipt. */
  async sendEvent(number) {
    const body = JSON.stringify({ type: 'tick', source_event_id: `tick-${number}`, number })
    const response = await waitUntil(() => this.#isStopped || this.#tryPost(body), {
      timeout: BOOT_TIMEOUT_MS,
      interval: 50,
    })
    assert.equal(response.status, 200, `Event ${number} was not accepted: ${response.text}`)
    this.acknowledgedCount++
    return JSON.parse(response.text)
  }

  async killAndBoot() {
    const { signal } = await this.host.kill('SIGKILL')
    assert.equal(signal, 'SIGKILL', `The host exited before the kill:\n${this.host.getStderr()}`)
    this.host = await startHost({ ...this.#options, root: this.host.root })
  }

  /** Stops the daemon after one more event is delivered. Resolves to the other numbers in its log. */
  async stopAndReadNumbers() {
    assert.equal(await waitForDaemonSession(this.host), this.#sessionId)
    await this.sendEvent('last')
    await this.host.model.waitForRequest(({ text }) => parseEventNumbers(text).includes('last'))
    await this.host.stop()
    const numbers = getLoggedNotices(readStoredEvents(this.host.home, this.#sessionId)).flatMap(parseEventNumbers)
    assert.ok(numbers.includes('last'))
    return numbers.filter((number) => number !== 'last')
  }

  stop() {
    this.#isStopped = true
    return this.host.kill()
  }

  async #bootAndRegisterWait(port) {
    const ingress = { ingressToken: TOKEN, ingressListen: `127.0.0.1:${port}`, globalEventsPerMinute: 1_000_000 }
    this.#url = `http://${ingress.ingressListen}/api/relay/events`
    this.#options = {
      profile: 'daemon',
      config: { maxConsecutiveWakes: 1_000_000, maxWakesPerDay: 0 },
      // Small messages, so that bursts have omitted events, which the message counts.
      patch: [
        createDaemonRow({ brief: BRIEF }),
        { id: 'dsh-watch-events', config: { ...ingress, maxMessageBytes: 4096 } },
      ],
    }
    const register = { tool: 'relay_register_waits', args: { waits: [{ expected_event: 'tick', repeat: true }] } }
    this.host = await startHost({ ...this.#options, respond: ({ text }) => (text.includes(BRIEF) ? register : 'ok') })
    const startedAt = getTimeMs()
    this.#sessionId = await waitForDaemonSession(this.host)
    this.bootMs = getTimeMs() - startedAt
    const { text } = await this.host.model.waitForRequest(({ blocks }) =>
      blocks.some(({ type }) => type === 'tool_result'),
    )
    assert.match(text, /"registered":true/)
  }

  /** Resolves to undefined after a connection error or HTTP 503, which the caller retries. */
  async #tryPost(body) {
    const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
    const response = await sendPostRequest(this.#url, headers, body).catch(() => undefined)
    if (response && response.status !== 503) return response
    this.retryCount++
  }
}

/** Each waits until a random time in one phase of the host's lifetime. `fraction` is in [0, 1). */
const KILL_POINTS = [
  function waitDuringPosts({ daemon, fraction, perRound }) {
    const target = daemon.acknowledgedCount + fraction * perRound
    return waitForHostCondition(daemon.host, () => daemon.acknowledgedCount >= target)
  },
  async function waitDuringCatchUp({ daemon, fraction }) {
    await waitForDaemonSession(daemon.host)
    await sleep(fraction ** 2 * 200)
  },
  function waitDuringBoot({ daemon, fraction }) {
    return sleep(fraction * daemon.bootMs)
  },
  async function waitDuringWakes({ daemon, fraction }) {
    await daemon.host.model.waitForRequest('event_json: ', { timeout: BOOT_TIMEOUT_MS })
    await sleep(fraction * 100)
  },
]

/** Sends the numbers from 0 up to `events` while killing the host `kills` times, an equal batch per boot. */
export async function sendEventsWithKills(daemon, { events, kills, seed }) {
  const [random, randomResend] = [createSeededRandom(seed), createSeededRandom(`${seed} resends`)]
  const perRound = Math.floor(events / kills)
  const senders = Array.from({ length: SENDER_COUNT }, () => Promise.resolve())
  const errors = []

  function enqueueEvent(number) {
    const isResent = randomResend() < RESEND_PROBABILITY
    async function sendAndResend() {
      await daemon.sendEvent(number)
      if (isResent)
        assert.ok(
          (await daemon.sendEvent(number)).duplicate,
          `Event ${number} was acknowledged, but its resend was not a duplicate.`,
        )
    }
    senders[number % SENDER_COUNT] = senders[number % SENDER_COUNT]
      .then(sendAndResend)
      .catch((error) => errors.push(error))
  }

  for (let round = 0; round < kills && errors.length === 0; round++) {
    const end = round === kills - 1 ? events : (round + 1) * perRound
    for (let number = round * perRound; number < end; number++) enqueueEvent(number)
    await KILL_POINTS[round % KILL_POINTS.length]({ daemon, fraction: random(), perRound })
    await daemon.killAndBoot()
  }
  await Promise.all(senders)
  if (errors.length > 0) throw errors[0]
}
