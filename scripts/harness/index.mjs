// The harness's entry point for test files: the packed bundle on a real dsh that talks to a scripted model on loopback.
//
//   const host = await startHost({ profile: 'sdk', config: { pollIntervalMs: 50 } })
//   t.after(() => host.stop())
//   const session = await host.createSession()
//   await session.callTool('watch', { source: 'file', path: 'app.log' })
//   appendFileSync(join(host.workspace, 'app.log'), 'ERROR\n')
//   const { text } = await session.waitForRequest(/ERROR/)
//
// host/host.mjs, clients/session.mjs and model/model.mjs document the three objects.
import { after } from 'node:test'
import { stopAllHosts } from './host/host.mjs'

// A host that a failed test left running would prevent the test process from exiting.
after(stopAllHosts)

export { startHost } from './host/host.mjs'
export { getTimeMs, waitUntil } from './util/time.mjs'
