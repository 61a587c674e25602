import { once } from 'node:events'
import { createServer } from 'node:net'

/** A loopback port that was free at the time of the call. */
export async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}
