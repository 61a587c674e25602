// A model of a Svix polling endpoint, from Svix's OpenAPI description and documentation. It serves `poller`, with an
// iterator, and `polling-endpoint`, with a lease and a commit.
import { randomBytes } from 'node:crypto'
import { ApiServer } from './api-server.mjs'

const DEFAULT_LEASE_MS = 300_000
const ROUTE = /^\/api\/v1\/app\/app_1\/(?:poller\/poll_1|polling-endpoint\/poll_1\/consumer\/([\w-]+)(\/commit)?)$/

const createError = (status, code, detail) => ({ status, body: { code, detail } })

export class SvixApi extends ApiServer {
  #messages = []
  #consumers = new Map()
  #options

  /** @param {{token: string, protocol: 'poller' | 'polling-endpoint', maxPageSize?: number}} options */
  constructor(options) {
    super()
    this.#options = { maxPageSize: 250, ...options }
  }

  /** As Svix's portal shows it. */
  get url() {
    const path =
      this.#options.protocol === 'poller' ? 'poller/poll_1' : 'polling-endpoint/poll_1/consumer/{consumer_id}'
    return `${this.origin}/api/v1/app/app_1/${path}`
  }

  /** With `headers`, the message is a request that Svix Ingest received. */
  addMessage(payload, { event = 'tick', headers, time = Date.now() } = {}) {
    const id = `msg_${randomBytes(14).toString('hex').slice(1)}`
    const eventType = headers ? 'svix.in' : event
    this.#messages.push({ id, eventType, eventId: null, headers, payload, timestamp: new Date(time).toISOString() })
    return { id }
  }

  handleRequest({ method, url, headers, body }) {
    if (headers.authorization !== `Bearer ${this.#options.token}`)
      return createError(401, 'authentication_failed', 'Invalid token')
    const [route, consumerId, isCommit] = ROUTE.exec(url.pathname) ?? []
    if (!route || method !== (isCommit ? 'POST' : 'GET')) return createError(404, 'not_found', 'Entity not found')
    if (isCommit) return this.#commitOffset(consumerId, JSON.parse(body).offset)
    const limit = Number(url.searchParams.get('limit') ?? 50)
    if (!(limit >= 1 && limit <= 250)) return createError(422, 'validation', 'limit must be from 1 to 250')
    const pageSize = Math.min(limit, this.#options.maxPageSize)
    return consumerId
      ? this.#leasePage(consumerId, url.searchParams, pageSize)
      : this.#iteratePage(url.searchParams, pageSize)
  }

  #readPage(start, pageSize) {
    const data = this.#messages.slice(start, start + pageSize)
    const end = start + data.length
    if (data.length > 0) this.emit('served', end - 1)
    return { data, end, done: end === this.#messages.length }
  }

  #iteratePage(query, pageSize) {
    // With padding and `+`, which a client must encode.
    const formatIterator = (index) => `it+${index}==`
    if (!query.has('iterator')) {
      const after = Date.parse(query.get('after'))
      const start = this.#messages.filter(({ timestamp }) => Date.parse(timestamp) < after).length
      return { status: 200, body: { data: [], iterator: formatIterator(start), done: false } }
    }
    const [, start] = /^it\+(\d+)==$/.exec(query.get('iterator')) ?? []
    if (!start) return createError(400, 'invalid_iterator', 'Invalid iterator')
    const { data, end, done } = this.#readPage(Number(start), pageSize)
    return { status: 200, body: { data, iterator: formatIterator(end), done } }
  }

  #leasePage(consumerId, query, pageSize) {
    const first = query.get('starting_position') === 'earliest' ? 0 : this.#messages.length
    const consumer = this.#consumers.get(consumerId) ?? { start: first, leasedUntil: 0 }
    this.#consumers.set(consumerId, consumer)
    if (consumer.leasedUntil > Date.now()) return createError(423, 'locked', 'The consumer has a lease')
    const { data, done } = this.#readPage(consumer.start, pageSize)
    if (data.length > 0) consumer.leasedUntil = Date.now() + Number(query.get('lease_duration_ms') ?? DEFAULT_LEASE_MS)
    const messages = data.map((message, index) => ({ ...message, offset: consumer.start + index }))
    return { status: 200, body: { data: messages, done } }
  }

  #commitOffset(consumerId, offset) {
    const consumer = this.#consumers.get(consumerId)
    if (!consumer) return createError(404, 'not_found', 'Entity not found')
    if (offset >= consumer.start) Object.assign(consumer, { start: offset + 1, leasedUntil: 0 })
    return { status: 204 }
  }
}
