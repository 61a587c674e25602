// GitHub's repository search: one request at a time, within its rate limits and around its cap on results.

const PAGE_SIZE = 100
const MAX_RESULTS = 1000
const MAX_ATTEMPTS = 5
const INITIAL_BACKOFF_MS = 60_000
const REQUEST_TIMEOUT_MS = 30_000

/** Search dates have whole seconds. */
const formatSearchDate = (seconds) => new Date(seconds * 1000).toISOString().replace('.000', '')

/** The delay that the response's rate-limit headers require, or 0. */
function getRateLimitDelayMs(headers) {
  const retryAfter = Number(headers.get('retry-after')) * 1000 || 0
  if (headers.get('x-ratelimit-remaining') !== '0') return retryAfter
  // The reset is a time on GitHub's clock, which can be behind the local clock.
  const serverTime = Date.parse(headers.get('date')) || Date.now()
  const resetDelayMs = Number(headers.get('x-ratelimit-reset')) * 1000 - serverTime
  return Math.max(retryAfter, resetDelayMs > 0 ? resetDelayMs + 1000 : INITIAL_BACKOFF_MS)
}

export class GitHub {
  #api
  #headers
  #pause

  /** `pause(ms, reason)` resolves after `ms`. `api` has no default, so that no test can reach the real one. */
  constructor({ api, token, pause }) {
    this.#api = api.replace(/\/$/, '')
    this.#pause = pause
    this.#headers = {
      accept: 'application/vnd.github+json',
      'user-agent': 'dsh-watch-ecosystem-watcher',
      'x-github-api-version': '2022-11-28',
      ...(token && { authorization: `Bearer ${token}` }),
    }
  }

  /** The topic's repositories created from `from` to `to`, in epoch seconds and inclusive, and whether that is all. */
  async search(topic, from, to) {
    const q = `topic:${topic} created:${formatSearchDate(from)}..${formatSearchDate(to)}`
    const query = new URLSearchParams({ q, per_page: PAGE_SIZE })
    let page = await this.#fetchPage(`${this.#api}/search/repositories?${query}`)
    const isCapped = page.total_count > MAX_RESULTS
    if (isCapped && from < to) {
      const middle = Math.floor((from + to) / 2)
      const [early, late] = [await this.search(topic, from, middle), await this.search(topic, middle + 1, to)]
      return { items: [...early.items, ...late.items], complete: early.complete && late.complete }
    }
    const pages = [page]
    while (page.next && pages.length < MAX_RESULTS / PAGE_SIZE) {
      page = await this.#fetchPage(page.next)
      pages.push(page)
    }
    const complete = !isCapped && !pages.some((result) => result.incomplete_results)
    return { items: pages.flatMap(({ items }) => items), complete }
  }

  async #fetchPage(url) {
    if (new URL(url).origin !== new URL(this.#api).origin) throw new Error(`The next page is on another server: ${url}`)
    for (let attempt = 1; ; attempt++) {
      const { page, errorMessage, delayMs } = await this.#sendRequest(url)
      if (page) {
        if (delayMs) await this.#pause(delayMs, 'the rate limit is exhausted')
        return page
      }
      // Also after the last attempt, because the feed's supervisor restarts it.
      await this.#pause(delayMs || INITIAL_BACKOFF_MS * 2 ** (attempt - 1), errorMessage)
      if (attempt === MAX_ATTEMPTS) throw new Error(`The search failed after ${MAX_ATTEMPTS} attempts: ${errorMessage}`)
    }
  }

  /** Resolves to a `page`, or to an `errorMessage` for a transient error. Throws for a permanent error. */
  async #sendRequest(url) {
    let response
    let body
    try {
      response = await fetch(url, { headers: this.#headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
      body = await response.text()
    } catch (error) {
      return { errorMessage: error.cause?.message || error.message }
    }
    const { ok, status, headers } = response
    const delayMs = getRateLimitDelayMs(headers)
    if (ok) {
      const [, next] = /<([^>]+)>;\s*rel="next"/.exec(headers.get('link') ?? '') ?? []
      return { page: { ...JSON.parse(body), next }, delayMs }
    }
    const errorMessage = `HTTP ${status} ${body.replace(/\s+/g, ' ').slice(0, 200)}`
    const isLimited = status === 429 || (status === 403 && (delayMs > 0 || /rate limit/i.test(body)))
    if (isLimited || status >= 500) return { errorMessage, delayMs }
    throw new Error(`GitHub rejected the search: ${errorMessage}`)
  }
}
