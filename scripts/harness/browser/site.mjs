// A web site on loopback. `localhost` and `127.0.0.1` are two sites to a browser, so one server serves both.
import { once } from 'node:events'
import { createServer } from 'node:http'

/** @param {Record<string, string | Function>} pages by path: HTML, or a request handler */
export async function startSite(pages) {
  const hits = []
  const server = createServer((request, response) => {
    const { pathname } = new URL(request.url, 'http://site')
    if (pathname !== '/favicon.ico') hits.push(`${request.method} http://${request.headers.host}${request.url}`)
    const page = pages[pathname]
    if (typeof page === 'function') return page(request, response)
    response.writeHead(page === undefined ? 404 : 200, { 'content-type': 'text/html; charset=utf-8' })
    response.end(`<!doctype html>${(page ?? 'Not found').replaceAll('OTHER', site.otherOrigin)}`)
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  const { port } = server.address()
  const site = {
    origin: `http://127.0.0.1:${port}`,
    /** Replaces the placeholder OTHER in a page's HTML. */
    otherOrigin: `http://localhost:${port}`,
    /** Each request so far, as `GET http://…`. */
    hits,
    countHits: (part) => hits.filter((hit) => hit.includes(part)).length,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  }
  return site
}
