// Repeats a request for as long as a component is mounted.
import { useCallback, useEffect, useState } from 'react'
import type { ApiRequest } from '#generated'
import { type ApiError, type ResponseTo, sendRequest } from './api.js'

const POLL_INTERVAL_MS = 1000
const POLL_TIMEOUT_MS = 15_000

export interface PollingState<Response> {
  /** The last response, which is retained after an error. */
  response?: Response
  failure?: ApiError
  refresh(): void
}

/** Polls each second while the page is visible, until `isFinal` accepts a response. */
export function usePolling<Request extends ApiRequest>(
  request: Request,
  isFinal?: (response: ResponseTo<Request>) => boolean,
): PollingState<ResponseTo<Request>> {
  const [state, setState] = useState<Omit<PollingState<ResponseTo<Request>>, 'refresh'>>({})
  const [refreshCount, setRefreshCount] = useState(0)
  const requestJson = JSON.stringify(request)
  // A change of `refreshCount` polls immediately.
  useEffect(() => {
    let isCurrent = true
    let timer: number | undefined
    async function poll(isFirst: boolean): Promise<void> {
      try {
        if (isFirst || !document.hidden) {
          const response = await sendRequest(JSON.parse(requestJson) as Request, POLL_TIMEOUT_MS)
          if (isCurrent) setState({ response })
          if (isFinal?.(response)) return
        }
      } catch (failure) {
        if (isCurrent) setState(({ response }) => ({ response, failure: failure as ApiError }))
      }
      if (isCurrent) timer = setTimeout(() => void poll(false), POLL_INTERVAL_MS)
    }
    void poll(true)
    return () => {
      isCurrent = false
      clearTimeout(timer)
    }
  }, [requestJson, refreshCount])
  return { ...state, refresh: useCallback(() => setRefreshCount((last) => last + 1), []) }
}
