// An npm registry on loopback, for a few packages.
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'

/** @param {{manifest: object, tarball: string}[]} packages a package with no tarball file has metadata only */
export async function startRegistry(packages) {
  const files = new Map()
  const server = createServer((request, response) => {
    const file = files.get(decodeURIComponent(request.url.slice(1)))
    response.writeHead(file ? 200 : 404).end(file)
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  const url = `http://127.0.0.1:${server.address().port}/`
  for (const { manifest, tarball } of packages) {
    const { name, version } = manifest
    const bytes = existsSync(tarball) ? readFileSync(tarball) : ''
    const integrity = `sha512-${createHash('sha512').update(bytes).digest('base64')}`
    const versions = { [version]: { ...manifest, dist: { tarball: `${url}${name}.tgz`, integrity } } }
    const time = { [version]: new Date(0).toISOString() }
    files.set(name, JSON.stringify({ name, 'dist-tags': { latest: version }, versions, time }))
    files.set(`${name}.tgz`, bytes)
  }
  return url
}
