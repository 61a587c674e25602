// Posts events at a steady rate and never retries, as GitHub does.
import { Agent, request } from 'node:http'
import { text as readText } from 'node:stream/consumers'

const KEEP_ALIVE_CONNECTIONS = 4

/** Starts a POST of an event. `status` resolves to the HTTP status, or to the code of the connection's error. */
export function openEventRequest(origin, token, agent = false) {
  const options = { method: 'POST', headers: { authorization: `Bearer ${token}` }, agent }
  const outgoing = request(`${origin}/api/relay/events`, options)
  const status = new Promise((resolve, reject) => outgoing.on('response', resolve).on('error', reject))
    .then((response) => readText(response).then(() => response.statusCode))
    .catch((error) => error.code)
  return { outgoing, status }
}

/** Each event has the type `tick`, and a `number` that starts with `name`. */
export class EventPoster {
  /** The `number` of each event that got HTTP 200. */
  accepted = []
  /** The status or error code of each other post. */
  refusals = []
  #posts = []
  #agent
  #timer

  constructor(name, origin, token, { keepAlive = false, intervalMs = 20 } = {}) {
    this.#agent = keepAlive && new Agent({ keepAlive, maxSockets: KEEP_ALIVE_CONNECTIONS, scheduling: 'fifo' })
    const postEvent = async (number) => {
      const { outgoing, status } = openEventRequest(origin, token, this.#agent)
      outgoing.end(JSON.stringify({ type: 'tick', number }))
      if ((await status) === 200) this.accepted.push(number)
      else this.refusals.push(await status)
    }
    this.#timer = setInterval(() => this.#posts.push(postEvent(`${name}-${this.#posts.length}`)), intervalMs).unref()
  }

  /** Resolves when every post has its result. */
  async stop() {
    clearInterval(this.#timer)
    await Promise.all(this.#posts)
    if (this.#agent) this.#agent.destroy()
  }
}
