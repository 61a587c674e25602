// Requests to the addon.
import { type ApiRequest, type ApiResponse, VERSION } from '#generated'

/** Long enough for a restart's trial boot. */
const DEFAULT_TIMEOUT_MS = 300_000

type ResponsesByType = { [Response in ApiResponse as Response['type']]: Response['value'] }

export type ResponseTo<Request extends ApiRequest> = ResponsesByType[Request['type']]

/** An empty message means that the host could not be reached. */
export class ApiError extends Error {}

export async function sendRequest<Request extends ApiRequest>(
  request: Request,
  timeoutMs = DEFAULT_TIMEOUT_MS,
): Promise<ResponseTo<Request>> {
  const response = await fetch(`api/dsh-watch/ask?version=${VERSION}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => Promise.reject(new ApiError()))
  const body = (await response.json().catch(() => ({}))) as { value?: unknown; error?: string }
  if (!response.ok || !('value' in body)) throw new ApiError(body.error ?? `HTTP ${response.status}`)
  return body.value as ResponseTo<Request>
}

export const getScreenshotUrl = (name: string): string => `api/dsh-watch/frame?name=${encodeURIComponent(name)}`
