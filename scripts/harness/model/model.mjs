// The scripted model. It answers a message `CALL <tool> <json>` with that tool call, and anything else with "ok".
import { randomUUID } from 'node:crypto'
import { EventEmitter, once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { DEFAULT_TIMEOUT_MS, getTimeMs, withTimeout } from '../util/time.mjs'
import { parseRequest, sendError, sendText, sendToolCall } from './messages-api.mjs'

/**
 * @typedef {object} Request
 * @property {number} at when it had arrived in full, on the clock of `getTimeMs()`
 * @property {string} sessionId
 * @property {string} text all that is new since the last assistant message, with tool results and without `context`
 * @property {object[]} blocks the same, as content blocks
 * @property {string} context the latest snapshot of the runtime context, which lists the live watches and waits
 * @property {object[]} messages the whole conversation
 * @property {string} system the system prompt
 * @property {{name: string, description: string, input_schema: object}[]} tools
 * @property {string} [callId] set once it has been answered with a tool call
 *
 * @typedef {string | {tool: string, args?: object} | {status: number, message?: string}} Reply
 * @typedef {string | RegExp | ((request: Request) => unknown)} Match a string or RegExp is searched for in `text`
 */

export function matchesRequest(request, match = '') {
  if (typeof match === 'function') return Boolean(match(request))
  return typeof match === 'string' ? request.text.includes(match) : request.text.search(match) >= 0
}

export function getScriptedReply({ blocks }) {
  const call = blocks.map(({ text = '' }) => /^CALL (\S+) (.*)$/s.exec(text)).find(Boolean)
  return call ? { tool: call[1], args: JSON.parse(call[2]) } : 'ok'
}

export class ScriptedModel {
  /** @type {Request[]} Every request so far, except those for a session's title. */
  requests = []
  #responders = []
  #arrivals = new EventEmitter().setMaxListeners(0)
  #server = createServer((httpRequest, response) => {
    this.#handleRequest(httpRequest, response).catch((error) => {
      // A killed host aborts its request. Any other error is a bug in a test's responder.
      if (httpRequest.complete) throw error
    })
  })

  static async start() {
    const model = new ScriptedModel()
    await once(model.#server.listen(0, '127.0.0.1'), 'listening')
    return model
  }

  get url() {
    return `http://127.0.0.1:${this.#server.address().port}`
  }

  /**
   * Calls `responder` before earlier responders and the script, which handle the request if it returns undefined.
   * Returns a function that removes it.
   * @param {(request: Request) => Reply | undefined | Promise<Reply | undefined>} responder
   */
  addResponder(responder) {
    this.#responders = [responder, ...this.#responders]
    return () => {
      this.#responders = this.#responders.filter((other) => other !== responder)
    }
  }

  /** Keeps the next request that matches open until `release(reply?)`. `waitForArrival()` resolves to it. */
  holdRequest(match) {
    let heldRequest
    let release
    const released = new Promise((resolve) => {
      release = resolve
    })
    const removeResponder = this.addResponder((request) => {
      if (!matchesRequest(request, match)) return undefined
      removeResponder()
      heldRequest = request
      return released
    })
    return { waitForArrival: () => this.waitForRequest((request) => request === heldRequest), release }
  }

  /** The first request, past or future, that matches. `expected` describes it in the timeout error. */
  async waitForRequest(match, { timeout = DEFAULT_TIMEOUT_MS, expected = match } = {}) {
    let checkRequests
    const found = new Promise((resolve, reject) => {
      checkRequests = () => {
        try {
          const request = this.requests.find((candidate) => matchesRequest(candidate, match))
          if (request) resolve(request)
        } catch (error) {
          reject(error)
        }
      }
    })
    this.#arrivals.on('change', checkRequests)
    checkRequests()
    try {
      return await withTimeout(
        timeout,
        found,
        () => `no model request matched ${expected}. The last:\n${this.#formatRecentRequests()}`,
      )
    } finally {
      this.#arrivals.off('change', checkRequests)
    }
  }

  close() {
    this.#server.close()
    this.#server.closeAllConnections()
  }

  #formatRecentRequests() {
    return this.requests
      .slice(-3)
      .map(({ text }) => `--- ${text.slice(-1000)}`)
      .join('\n')
  }

  async #handleRequest(httpRequest, response) {
    if (httpRequest.method !== 'POST' || !httpRequest.url.endsWith('/messages'))
      return sendError(response, 404, 'Not found')
    const body = await json(httpRequest)
    const request = {
      at: getTimeMs(),
      sessionId: httpRequest.headers['x-deepseek-harness-session-id'],
      ...parseRequest(body),
    }
    if (request.system.startsWith('Create a concise title')) return sendText(response, 'Scripted session')

    this.requests.push(request)
    const replying = this.#getReply(request)
    // Deferred until every synchronous responder has seen the request.
    setImmediate(() => this.#arrivals.emit('change'))
    const reply = await replying
    if (typeof reply === 'string') return sendText(response, reply)
    if (reply.status) return sendError(response, reply.status, reply.message ?? 'Scripted failure')
    request.callId = `call_${randomUUID()}`
    sendToolCall(response, request.callId, reply.tool, reply.args ?? {})
  }

  async #getReply(request) {
    for (const responder of this.#responders) {
      const reply = await responder(request)
      if (reply !== undefined) return reply
    }
    return getScriptedReply(request)
  }
}
