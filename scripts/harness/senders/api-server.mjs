// The loopback HTTP server that the models of pull APIs share.
import { EventEmitter, once } from 'node:events'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'

/**
 * A subclass implements `handleRequest({method, url, headers, body})`, which returns `{status, headers?, body?}`.
 * It emits `served` with the index of the last message whose payload a response contains.
 */
export class ApiServer extends EventEmitter {
  /** Each request's `{method, url, headers, status}`, once it has been answered. */
  requests = []
  /** Awaited before each request is handled. */
  beforeRequest = () => {}
  #server = createServer(async (request, response) => {
    // A killed host aborts its request.
    const body = await readText(request).catch(() => undefined)
    if (body === undefined) return
    const { method, headers } = request
    const url = new URL(request.url, this.origin)
    await this.beforeRequest()
    const reply = this.handleRequest({ method, url, headers, body })
    response.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers })
    response.end(reply.body === undefined ? undefined : JSON.stringify(reply.body))
    this.requests.push({ method, url, headers, status: reply.status })
  })

  static async start(options) {
    const api = new this(options)
    await once(api.#server.listen(0, '127.0.0.1'), 'listening')
    api.origin = `http://127.0.0.1:${api.#server.address().port}`
    api.#server.unref()
    return api
  }

  close() {
    this.#server.close()
    this.#server.closeAllConnections()
  }
}
