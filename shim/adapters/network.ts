// Outbound HTTP through the global `fetch`, on which the host installs the user's proxy settings.

import type { BodyEnd, FetchError, FetchRequest, FetchResponse, Network } from '#generated'
import { usesHostNetwork } from '../host/providers.js'
import { type Context, getAgent } from '../host/types.js'
import { getErrorMessage } from '../rpc/channel.js'

const TIMEOUT = new Error('timeout')

/** `fetch` nests the cause, and has one for each address that it tried. */
function toFetchError(error: unknown): FetchError {
  if (error instanceof AggregateError && error.errors.length > 0) {
    return toFetchError(error.errors.find((item) => item?.code === 'ECONNREFUSED') ?? error.errors[0])
  }
  if (error instanceof Error && error.cause instanceof Error) return toFetchError(error.cause)
  const message = getErrorMessage(error)
  if (message === 'bad port') return { kind: 'blockedPort' }
  // An OpenSSL error has a `reason`, without the thread id and the source file that its message has.
  const { code, reason } = (error ?? {}) as { code?: unknown; reason?: unknown }
  return {
    kind: 'network',
    code: typeof code === 'string' ? code : null,
    message: typeof reason === 'string' ? reason : message,
  }
}

async function readBody(response: Response, maxBytes: number, signal: AbortSignal) {
  const chunks: Uint8Array[] = []
  let size = 0
  let bodyEnd: BodyEnd = 'complete'
  try {
    for await (const chunk of response.body ?? []) {
      chunks.push(chunk)
      size += chunk.length
      if (size > maxBytes) {
        bodyEnd = 'sizeLimit'
        break
      }
    }
  } catch {
    bodyEnd = signal.reason === TIMEOUT ? 'timeout' : 'interrupted'
  }
  return { body: Buffer.concat(chunks, Math.min(size, maxBytes)).toString('base64'), bodyEnd }
}

async function sendRequest(request: FetchRequest, controller: AbortController): Promise<FetchResponse> {
  const { url, method, headers, body, redirect } = request
  const { signal } = controller
  const startTimer = (delayMs: number) => setTimeout(() => controller.abort(TIMEOUT), delayMs).unref()
  let timer = startTimer(request.timeoutMs)
  try {
    const response = await fetch(url, { method, headers, body, redirect, signal })
    clearTimeout(timer)
    timer = startTimer(request.bodyTimeoutMs)
    const content = await readBody(response, request.maxBodyBytes, signal)
    return { status: response.status, headers: Object.fromEntries(response.headers), ...content }
  } finally {
    clearTimeout(timer)
  }
}

export function createNetworkAdapter(root: Context): Network {
  const controllers = new Map<string, AbortController>()
  return {
    async fetch(id, request) {
      const controller = new AbortController()
      controllers.set(id, controller)
      try {
        return { Ok: await sendRequest(request, controller) }
      } catch (error) {
        return { Err: controller.signal.reason === TIMEOUT ? { kind: 'timeout' } : toFetchError(error) }
      } finally {
        controllers.delete(id)
      }
    },
    abortFetch: (id) => controllers.get(id)?.abort(),
    usesHostNetwork: (session) => usesHostNetwork(root, getAgent(root, session)),
  }
}
