// A model of GitHub's webhook deliveries API: the schemas `hook-delivery-item` and `hook-delivery` of its OpenAPI
// description, with the paging, conditional requests, rate limits and retention of its documentation.
import { hash, randomUUID, verify } from 'node:crypto'
import { ApiServer } from './api-server.mjs'

const RETENTION_MS = 3 * 24 * 3600_000
const REQUESTS_PER_HOUR = 5000
const REQUESTS_PER_MINUTE = 900
/** Above 2^53. */
const FIRST_ID = 3_800_000_000_000_000_001n
const ROUTE = /^\/(?:repos\/acme\/shop\/hooks\/1|orgs\/acme\/hooks\/1|(app\/hook))\/deliveries(?:\/(\d+))?$/

const createError = (status, message, headers) => ({ status, headers, body: { message, status: String(status) } })

export class GithubApi extends ApiServer {
  #deliveries = []
  #chargedTimes = []
  #options

  /** @param {{token?: string, app?: {id: number, publicKey: object}}} options */
  constructor(options) {
    super()
    this.#options = options
  }

  get url() {
    return `${this.origin}/${this.#options.app ? 'app/hook' : 'repos/acme/shop/hooks/1'}`
  }

  /** Records a delivery whose receiver was down. A repeated `guid` is a redelivery. */
  addMessage(payload, { event = 'tick', guid = randomUUID(), time = Date.now() } = {}) {
    const index = this.#deliveries.length
    const item = {
      id: JSON.rawJSON(String(FIRST_ID + BigInt(index))),
      guid,
      delivered_at: new Date(time).toISOString().replace(/\.\d+/, ''),
      redelivery: this.#deliveries.some(({ item }) => item.guid === guid),
      duration: 0.03,
      status: 'failed to connect to host',
      status_code: 502,
      event,
      action: payload.action ?? null,
      installation_id: null,
      repository_id: 1,
      throttled_at: null,
    }
    this.#deliveries.push({ index, item, payload, time })
    return { guid, id: item.id.rawJSON }
  }

  handleRequest({ url, headers }) {
    if (!headers['user-agent']) return createError(403, 'Request forbidden by administrative rules.')
    const [route, isAppHook, id] = ROUTE.exec(url.pathname) ?? []
    const token = headers.authorization?.replace(/^Bearer /, '')
    if (!(isAppHook ? this.#verifyJwt(token) : token === this.#options.token))
      return createError(401, 'Bad credentials')
    if (!route) return createError(404, 'Not Found')

    const now = Date.now()
    const retained = this.#deliveries.filter(({ time }) => time > now - RETENTION_MS).reverse()
    const inHour = this.#chargedTimes.filter((time) => time > now - 3600_000)
    const limits = {
      'x-ratelimit-limit': REQUESTS_PER_HOUR,
      'x-ratelimit-remaining': Math.max(REQUESTS_PER_HOUR - inHour.length - 1, 0),
      'x-ratelimit-reset': Math.ceil((inHour[0] ?? now) / 1000) + 3600,
    }
    if (inHour.length >= REQUESTS_PER_HOUR) return createError(403, 'API rate limit exceeded.', limits)
    if (inHour.filter((time) => time > now - 60_000).length >= REQUESTS_PER_MINUTE)
      return createError(403, 'You have exceeded a secondary rate limit.', { ...limits, 'retry-after': 60 })

    const reply = id ? this.#getDelivery(retained, id) : this.#listDeliveries(retained, url, headers['if-none-match'])
    if (reply.status !== 304) this.#chargedTimes.push(now)
    return { ...reply, headers: { ...limits, ...reply.headers } }
  }

  #listDeliveries(retained, url, knownEtag) {
    const pageSize = Math.min(Number(url.searchParams.get('per_page') ?? 30), 100)
    const cursor = url.searchParams.get('cursor')
    if (cursor !== null && !/^v1_\d+$/.test(cursor)) return createError(400, 'Invalid cursor')
    const remaining = retained.filter(({ index }) => cursor === null || index <= Number(cursor.slice(3)))
    const body = remaining.slice(0, pageSize).map(({ item }) => item)
    const headers = { etag: `W/"${hash('sha256', JSON.stringify(body))}"` }
    if (knownEtag === headers.etag) return { status: 304, headers }
    const next = remaining[pageSize]
    if (next) headers.link = `<${this.origin}${url.pathname}?per_page=${pageSize}&cursor=v1_${next.index}>; rel="next"`
    return { status: 200, headers, body }
  }

  #getDelivery(retained, id) {
    const { index, item, payload } = retained.find((delivery) => delivery.item.id.rawJSON === id) ?? {}
    if (!item) return createError(404, 'Not Found')
    this.emit('served', index)
    const request = { headers: { 'X-GitHub-Delivery': item.guid, 'X-GitHub-Event': item.event }, payload }
    return { status: 200, body: { ...item, request, response: { headers: null, payload: null } } }
  }

  #verifyJwt(token = '') {
    const [header, claims, signature = ''] = token.split('.')
    const { id, publicKey } = this.#options.app
    if (!verify('sha256', Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, 'base64url')))
      return false
    const [{ alg }, { iss, iat, exp }] = [header, claims].map((part) => JSON.parse(Buffer.from(part, 'base64url')))
    const now = Date.now() / 1000
    return alg === 'RS256' && String(iss) === String(id) && iat <= now && exp > now && exp <= now + 600
  }
}
