// A keep-alive HTTP client that does only what posting an event needs, since `fetch` would be slower than the server.
import { once } from 'node:events'
import { connect } from 'node:net'
import { getTimeMs, waitUntil } from '../../scripts/harness/util/time.mjs'

export const TOKEN = 'benchmark-token'

/** One connection with one request at a time. */
export class Sender {
  #socket
  #head
  #received = ''
  #pending

  constructor(socket, port) {
    this.#socket = socket
    this.#head = [
      'POST /api/relay/events HTTP/1.1',
      `host: 127.0.0.1:${port}`,
      `authorization: Bearer ${TOKEN}`,
      'content-type: application/json',
      'content-length: ',
    ].join('\r\n')
    socket.setEncoding('latin1').on('data', (text) => this.#handleData(text))
    socket.on('error', (error) => this.#pending?.reject(error))
    socket.on('close', () => this.#pending?.reject(new Error('The server closed the connection.')))
  }

  /** Waits for the port to open. */
  static connect(port) {
    return waitUntil(() => {
      const socket = connect({ host: '127.0.0.1', port, noDelay: true })
      return once(socket, 'connect').then(
        () => new Sender(socket, port),
        () => undefined,
      )
    })
  }

  /** Resolves to the response body, and rejects unless the event was accepted as new. */
  postEvent(event) {
    const body = JSON.stringify(event)
    return new Promise((resolve, reject) => {
      this.#pending = { resolve, reject }
      this.#socket.write(`${this.#head}${Buffer.byteLength(body)}\r\n\r\n${body}`)
    })
  }

  close() {
    this.#socket.destroy()
  }

  #handleData(text) {
    this.#received += text
    const bodyOffset = this.#received.indexOf('\r\n\r\n') + 4
    if (bodyOffset < 4) return
    const [, length = 0] = /content-length: (\d+)/i.exec(this.#received) ?? []
    if (this.#received.length < bodyOffset + Number(length)) return
    const response = this.#received
    this.#received = ''
    if (response.startsWith('HTTP/1.1 200') && response.includes('"duplicate":false'))
      this.#pending.resolve(response.slice(bodyOffset))
    else this.#pending.reject(new Error(`The event was not accepted as new:\n${response}`))
  }
}

/** Posts `count` events from `nextEvent` over `connections` connections. Resolves to the events accepted per second. */
export async function measurePostRate(port, { connections, count, nextEvent }) {
  const senders = await Promise.all(Array.from({ length: connections }, () => Sender.connect(port)))
  let remainingCount = count
  async function postRemaining(sender) {
    while (remainingCount-- > 0) await sender.postEvent(nextEvent())
  }
  try {
    const startedAt = getTimeMs()
    await Promise.all(senders.map(postRemaining))
    return (count * 1000) / (getTimeMs() - startedAt)
  } finally {
    for (const sender of senders) sender.close()
  }
}
