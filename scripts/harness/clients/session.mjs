import { randomUUID } from 'node:crypto'
import { extractText } from '../model/messages-api.mjs'
import { matchesRequest } from '../model/model.mjs'
import { DEFAULT_TIMEOUT_MS, withTimeout } from '../util/time.mjs'
import { readStoredEvents } from './session-log.mjs'

/** Bounds the wait for idle after a tool call, because an agent whose watch matches constantly is never idle. */
const IDLE_TIMEOUT_MS = 2000

/** One agent: sends its user's prompts, and observes its model requests. */
export class Session {
  #home
  #dsh
  #client
  #model
  #consumedRequests = new WeakSet()

  constructor(id, { home, dsh, client, model }) {
    this.id = id
    this.#home = home
    this.#dsh = dsh
    this.#client = client
    this.#model = model
  }

  /** All its model requests to this host's model, oldest first. */
  get requests() {
    return this.#model.requests.filter(({ sessionId }) => sessionId === this.id)
  }

  /** Sends a user message, without waiting for the response. */
  sendPrompt(text) {
    return this.#client.sendPrompt(this.id, text)
  }

  /**
   * Consumes the oldest unconsumed request, past or future, that satisfies `match`. `callTool` and `holdRequest`
   * consume the requests that they cause, except one that carries other messages beside the tool's result.
   */
  async waitForRequest(match, { timeout } = {}) {
    const isNext = (request) =>
      request.sessionId === this.id && !this.#consumedRequests.has(request) && matchesRequest(request, match)
    const request = await this.#waitForModelRequest(isNext, { timeout, expected: match ?? 'anything new' })
    this.#consumedRequests.add(request)
    return request
  }

  /** Has the model call a tool and end its turn. Resolves to the result's text, prefixed `Error: ` on failure. */
  async callTool(tool, args, options) {
    const { text, isError } = await this.callToolDetailed(tool, args, options)
    return isError && !text.startsWith('Error: ') ? `Error: ${text}` : text
  }

  /** As `callTool`, but resolves to `{text, isError, request}`, with the request that carried the result. */
  async callToolDetailed(tool, args = {}, { timeout } = {}) {
    const script = `CALL ${tool} ${JSON.stringify(args)}`
    const earlierRequests = new Set(this.requests)
    await this.sendPrompt(script)
    const isPromptRequest = (request) =>
      !earlierRequests.has(request) && request.blocks.some(({ text }) => text === script)
    const promptRequest = await this.waitForRequest(isPromptRequest, { timeout })

    const isResult = (block) => block.type === 'tool_result' && block.tool_use_id === promptRequest.callId
    const request = await this.#waitForModelRequest(({ blocks }) => blocks.some(isResult), {
      timeout,
      expected: `the result of ${script}`,
    })
    if (request.blocks.every(isResult)) this.#consumedRequests.add(request)
    await this.waitForIdle({ timeout: IDLE_TIMEOUT_MS }).catch(() => {})
    const result = request.blocks.find(isResult)
    return { text: extractText(result.content), isError: result.is_error === true, request }
  }

  /** Makes the agent busy. Resolves, once its request is open, to `{request, release(reply?)}`. */
  async holdRequest() {
    const script = `HOLD ${randomUUID()}`
    const { release } = this.#model.holdRequest(script)
    await this.sendPrompt(script)
    return { request: await this.waitForRequest(script), release }
  }

  /** Resolves when no turn is running. */
  async waitForIdle({ timeout = DEFAULT_TIMEOUT_MS } = {}) {
    await withTimeout(timeout, this.#client.waitForIdle(this.id), () => `${this.id} is still busy`)
  }

  /** Its log, as `{seq, type, data}` events; from disk once the host has exited. */
  async readEvents() {
    return this.#client && !this.#dsh.status ? this.#client.readEvents(this.id) : readStoredEvents(this.#home, this.id)
  }

  /** Loads a session that an earlier host stored: `await host.getSession(id).resume()`. */
  async resume() {
    await this.#client.resume(this.id)
    return this
  }

  #waitForModelRequest(match, options) {
    return this.#model.waitForRequest(match, options).catch((error) => {
      const exitMessage = this.#dsh.status ? `dsh exited with ${JSON.stringify(this.#dsh.status)}. ` : ''
      throw new Error(`${error.message}\n${exitMessage}Its stderr:\n${this.#dsh.stderr}`)
    })
  }
}
