// The service that other plugins use, and the router that one of them may register.
import type { Plugins, ServiceDeclaration } from '#generated'
import { type Channel, encode } from '../rpc/channel.js'

interface Router {
  route(request: unknown): unknown
}

let router: Router | undefined

export const plugins: Plugins = { routeEvent: (request) => router?.route(request) }

export function createService(
  engine: Channel,
  { apiVersion, methods, duplicateRouterMessage }: ServiceDeclaration,
): object {
  function setRouter(next: Router | undefined): void {
    router = next
    engine.sendEvent({ type: 'routerChanged', present: next !== undefined })
  }
  const createMethod = (method: string) => async (argument: unknown) =>
    engine.sendRequest({ type: 'service', method, argument: encode(argument) })
  return {
    apiVersion,
    ...Object.fromEntries(methods.map((method) => [method, createMethod(method)])),
    registerRouter(newRouter: Router): () => void {
      if (router) throw new Error(duplicateRouterMessage)
      setRouter(newRouter)
      return () => {
        if (router === newRouter) setRouter(undefined)
      }
    },
  }
}
