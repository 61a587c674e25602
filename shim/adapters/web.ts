// The plugin's routes on the host's web server. The host authenticates the page's routes, and Rust the others.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { setTimeout as delay } from 'node:timers/promises'
import type { HttpResponse, PageResponse, RequestHandle, Web } from '#generated'
import { type Channel, getErrorMessage, warn } from '../rpc/channel.js'

const LINGER_TIMEOUT_MS = 2000

const openBodies = new Map<RequestHandle, AsyncIterableIterator<Buffer>>()
let nextHandle = 0

export async function handleHttpRequest(
  engine: Channel,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const handle = nextHandle++
  const chunks = request.iterator({ destroyOnReturn: false })
  openBodies.set(handle, chunks)
  try {
    const { method = '', url = '' } = request
    // Node decodes a header as Latin-1, and Rust compares its UTF-8 bytes with a secret.
    const headers = Object.entries(request.headers).map(([name, value]): [string, string] => [
      name,
      Buffer.from(String(value), 'latin1').toString(),
    ])
    const reply = await engine.sendRequest<HttpResponse>({ type: 'http', handle, method, url, headers })
    if (request.complete) {
      response.writeHead(reply.status, reply.headers).end(reply.body)
      return
    }
    // Closing with unread bytes resets the connection, and a sender that is still writing would lose the response.
    response.shouldKeepAlive = false
    response.writeHead(reply.status, { ...reply.headers, 'content-length': Buffer.byteLength(reply.body) })
    response.write(reply.body)
    await Promise.race([discardChunks(chunks), delay(LINGER_TIMEOUT_MS, undefined, { ref: false })])
    response.end()
  } catch (error) {
    warn(getErrorMessage(error))
    response.destroy()
  } finally {
    openBodies.delete(handle)
  }
}

/** Resolves at the end of the body, or when the sender disconnects. */
async function discardChunks(chunks: AsyncIterator<Buffer>): Promise<void> {
  while (!(await chunks.next().catch(() => ({ done: true }))).done);
}

export async function handlePageRequest(engine: Channel, request: Request): Promise<Response> {
  const { pathname: path, search } = new URL(request.url)
  const pageRequest = { type: 'page', path, query: search.slice(1), body: await request.text() } as const
  const { body, encoding, ...head } = await engine.sendRequest<PageResponse>(pageRequest)
  return new Response(Buffer.from(body, encoding), head)
}

export const web: Web = {
  async readBodyChunk(handle) {
    const next = await openBodies.get(handle)?.next()
    return next?.done === false ? next.value.toString('base64') : null
  },
}
