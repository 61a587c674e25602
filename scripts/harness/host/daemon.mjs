import { waitUntil } from '../util/time.mjs'
import { startHost } from './host.mjs'

export const createDaemonRow = (config) => ({
  insert: [{ id: 'dsh-watch-daemon', name: '@dshworks/dsh-watch/daemon', config }],
})

/** Boots a daemon profile. Resolves, once it has printed its boot line, to the host and the daemon's session. */
export async function startDaemon(daemonConfig, { patch = [], ...options } = {}) {
  const rows = [createDaemonRow(daemonConfig), ...patch]
  const host = await startHost({ profile: 'daemon', patch: rows, ...options })
  const [, id] = await waitUntil(() => /^\S+ up — session (\S+)$/m.exec(host.getStdout())).catch(() => {
    throw new Error(`The daemon did not start:\n${host.getStderr()}`)
  })
  function writeDaemonConfig(edited) {
    rows[0] = createDaemonRow(edited)
    host.writeConfig(options.config)
  }
  return { host, session: host.getSession(id), writeDaemonConfig }
}
