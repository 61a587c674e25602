// The soak's constant load on one host: numbered lines, numbered events and numbered clicks, and their audit.
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createBrowserRow } from '../../scripts/harness/browser/browser.mjs'
import { startSite } from '../../scripts/harness/browser/site.mjs'
import { getLoggedNotices, parseNoticeLines, startWatch } from '../../scripts/harness/clients/notices.mjs'
import { readStoredEvents } from '../../scripts/harness/clients/session-log.mjs'
import { FULL_ACCESS_ENV } from '../../scripts/harness/host/environment.mjs'
import { auditSequence, NumberedLog } from '../../scripts/harness/scenarios/crash-rounds.mjs'
import { parseEventNumbers, sendPostRequest } from '../../scripts/harness/scenarios/event-rounds.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'
import { BOOT_TIMEOUT_MS, waitUntil } from '../../scripts/harness/util/time.mjs'

const LINE_INTERVAL_MS = 50
const EVENT_INTERVAL_MS = 200
const CLICK_INTERVAL_MS = 4000
const LINES_PER_ROTATION = 500
/** A conversation's every request carries all its frames. */
const CLICKS_PER_SESSION = 10
const BUTTON = `<button onclick="fetch('/hit' + location.search + '.')">Go</button>
  <script>document.querySelector('button').id = 'b' + location.search.slice(1)</script>`

export class SoakLoad {
  /** Replaced when the host is. */
  host
  #isStopped = false
  #loops = []
  #events = 0
  #clicks = { requested: 0, done: [], results: new Map() }
  #port
  #site
  #log
  #watchSession
  #browserSessionId

  static async prepare() {
    const load = new SoakLoad()
    load.#port = await findFreePort()
    load.#site = await startSite({ '/': BUTTON, '/hit': '' })
    return load
  }

  get hostOptions() {
    const ingress = { ingressToken: 'soak', ingressListen: `127.0.0.1:${this.#port}`, maxMessageBytes: 4096 }
    return {
      profile: 'web',
      env: FULL_ACCESS_ENV,
      config: { wakeRefillMs: 5000, maxWakesPerDay: 0, maxNoticeBytes: 512 },
      patch: [
        { id: 'dsh-watch-events', config: ingress },
        { id: 'dsh-watch-restart', config: { maxRestarts: 1000 } },
        createBrowserRow({ closeAfterMs: 10_000 }),
      ],
    }
  }

  async start(host) {
    this.host = host
    this.#watchSession = await host.createSession()
    await startWatch(this.#watchSession, { source: 'file', path: 'app.log', max_events: 0 })
    await this.#watchSession.callTool('relay_register_waits', { waits: [{ expected_event: 'tick', repeat: true }] })
    this.#log = new NumberedLog(join(host.workspace, 'app.log'))
    this.#loops = [
      this.#runAtInterval(LINE_INTERVAL_MS, () => this.#writeLine()),
      this.#runAtInterval(EVENT_INTERVAL_MS, () => this.#sendEvent(++this.#events)),
      // A call that a kill interrupts is not retried.
      this.#runAtInterval(CLICK_INTERVAL_MS, () =>
        Promise.race([this.#clickButton(), this.host.exited]).catch(() => {}),
      ),
    ]
  }

  /** Stops the host. Resolves to `{total, lost, repeated}` for each kind of work. */
  async finish() {
    this.#isStopped = true
    await Promise.all(this.#loops)
    const readNotices = () => getLoggedNotices(readStoredEvents(this.host.home, this.#watchSession.id))
    const readLines = () => parseNoticeLines(...readNotices())
    const isAllDelivered = () =>
      readLines().length >= this.#log.writtenCount && readNotices().flatMap(parseEventNumbers).includes(this.#events)
    // After a timeout, the missing items are counted as lost.
    await waitUntil(isAllDelivered, { timeout: BOOT_TIMEOUT_MS, interval: 1000 }).catch(() => {})
    await this.host.stop()
    const events = readNotices().flatMap(parseEventNumbers)
    const countHits = (number) => this.#site.countHits(`/hit?${number}.`)
    const requested = Array.from({ length: this.#clicks.requested }, (_, index) => index + 1)
    const distinct = new Set(events).size
    return {
      lines: { total: this.#log.writtenCount, ...auditSequence(readLines(), 1, this.#log.writtenCount) },
      events: { total: this.#events, lost: this.#events - distinct, repeated: events.length - distinct },
      clicks: {
        total: this.#clicks.done.length,
        // Kills interrupt some clicks, but a browser that never recovers must fail the check.
        hasStalled: this.#clicks.done.length < requested.length / 2 || this.#clicks.done.at(-1) < requested.length - 5,
        lost: this.#clicks.done.filter((number) => countHits(number) === 0).length,
        errors: this.#clicks.done
          .filter((number) => countHits(number) !== 1)
          .map((number) => [number, this.#clicks.results.get(number)]),
        repeated: requested.filter((number) => countHits(number) > 1).length,
      },
    }
  }

  async #runAtInterval(intervalMs, step) {
    while (!this.#isStopped) await Promise.all([step(), sleep(intervalMs)])
  }

  #writeLine() {
    if (this.#log.writtenCount % LINES_PER_ROTATION === LINES_PER_ROTATION - 1)
      this.#log.rotate(this.#log.rotationCount % 3 === 0)
    else this.#log.write()
  }

  #sendEvent(number) {
    const headers = { authorization: 'Bearer soak', 'content-type': 'application/json' }
    const body = JSON.stringify({ type: 'tick', source_event_id: String(number), number })
    const postEvent = () =>
      sendPostRequest(`http://127.0.0.1:${this.#port}/api/relay/events`, headers, body).catch(() => ({}))
    return waitUntil(async () => (await postEvent()).status === 200, { timeout: BOOT_TIMEOUT_MS, interval: 100 })
  }

  async #clickButton() {
    const { host } = this
    const number = ++this.#clicks.requested
    if (number % CLICKS_PER_SESSION === 0 || !this.#browserSessionId)
      this.#browserSessionId = (await host.createSession()).id
    const session = host.getSession(this.#browserSessionId)
    const navigationResult = await session.callTool('browser_navigate', { url: `${this.#site.origin}/?${number}` })
    if (!navigationResult.includes('status: 200')) return
    // A call that an earlier kill left in the queue must not be mistaken for this one.
    const { text, isError } = await session.callToolDetailed('browser_act', {
      action: 'click',
      selector: `#b${number}`,
    })
    this.#clicks.results.set(number, text)
    if (!isError && !/NOT performed|may or may not/.test(text)) this.#clicks.done.push(number)
  }
}
