import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs'
import { basename, extname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { SdkClient } from '../clients/sdk-client.mjs'
import { Session } from '../clients/session.mjs'
import { createPlainLogsRow } from '../clients/session-log.mjs'
import { WebClient } from '../clients/web-client.mjs'
import { ScriptedModel } from '../model/model.mjs'
import { findProcessesUnder } from '../util/processes.mjs'
import { createTempDirectory, sharedRunDirectory } from '../util/scratch.mjs'
import { BOOT_TIMEOUT_MS, getTimeMs, withTimeout } from '../util/time.mjs'
import { createBootCacheEnv } from './boot-cache.mjs'
import { DshProcess } from './dsh-process.mjs'
import { createHostEnv } from './environment.mjs'
import { ensureProfile, runDsh } from './home.mjs'

const CLIENTS = { sdk: SdkClient, web: WebClient }

const STOP_TIMEOUT_MS = 15_000
/** Marks the web UI's welcome notice as read. Otherwise it covers the page at an unpredictable time. */
const WELCOME_READ_ROW = { id: 'ui-settings-general', config: { welcomeNoticeVersion: '2026-09-28.1' } }

const runningHosts = new Set()

export const stopAllHosts = () => Promise.all([...runningHosts].map((host) => host.stop()))

/** Copies a one-file plugin into the profile, the only directory from which it can import the host's packages. */
function addPlugin(plugin, profileDirectory) {
  const { path, config } = plugin.path ? plugin : { path: plugin }
  const source = path instanceof URL ? fileURLToPath(path) : path
  const name = join(profileDirectory, basename(source))
  copyFileSync(source, name)
  return { insert: [{ id: basename(name, extname(name)), name, config }] }
}

/**
 * Boots dsh with the packed bundle. Its directories remain until this process exits, so another host can reuse them.
 * @param {object} [options]
 * @param {string} [options.profile] 'sdk' or 'web'; any other name is dsh-base and the bundle, with no client
 * @param {object} [options.config] the `dsh-watch` row's config
 * @param {object[]} [options.patch] more rows for the profile's patch
 * @param {(string | URL | {path: string | URL, config: object})[]} [options.plugins] one-file plugins to add as rows
 * @param {object} [options.env] more environment variables; undefined removes one
 * @param {string} [options.root] another host's `root`, to boot on its home and workspace
 * @param {Function} [options.respond] a responder for the model, registered before the host's first request
 * @param {string[]} [options.launcher] a command prefix that execs its remaining arguments
 * @param {string[]} [options.args] more arguments for dsh, such as the task of the `headless` profile
 * @param {boolean} [options.hasBootCache] whether to use boot-cache.mjs; the default under `npm test`
 * @param {boolean} [options.hasPlainLogs] whether session logs are uncompressed; the host's default is zstd
 */
export async function startHost({
  profile = 'sdk',
  config,
  patch = [],
  plugins = [],
  env,
  root,
  respond,
  launcher,
  args = [],
  hasBootCache = sharedRunDirectory !== undefined,
  hasPlainLogs = false,
} = {}) {
  root ??= createTempDirectory('host')
  const [home, workspace] = [join(root, 'home'), join(root, 'workspace')]
  // A killed host leaves its temporary files behind. Sandboxed commands inherit TMPDIR, and can write only here.
  const TMPDIR = join(workspace, '.tmp')
  mkdirSync(TMPDIR, { recursive: true })
  const profileDirectory = await ensureProfile(home, profile)
  const pluginRows = plugins.map((plugin) => addPlugin(plugin, profileDirectory))

  function writeConfig(rowConfig) {
    const bundleRows = rowConfig === undefined ? [] : [{ id: 'dsh-watch', config: rowConfig }]
    const rows = [
      ...(hasPlainLogs ? [createPlainLogsRow(home)] : []),
      ...(profile === 'web' ? [WELCOME_READ_ROW] : []),
      ...bundleRows,
      ...pluginRows,
      ...patch,
    ]
    writeFileSync(join(profileDirectory, 'cordis.patch.yml'), JSON.stringify(rows, null, 2))
  }
  writeConfig(config)

  const model = await ScriptedModel.start()
  if (respond) model.addResponder(respond)
  const Client = CLIENTS[profile]
  const bootCacheEnv = hasBootCache ? createBootCacheEnv(sharedRunDirectory) : {}
  const dsh = new DshProcess(['--profile', profile, ...(Client?.launchArguments ?? []), ...args], {
    launcher,
    cwd: workspace,
    env: { ...createHostEnv(home, model.url), ...bootCacheEnv, TMPDIR, ...env },
  })
  const sessions = new Map()

  const host = {
    pid: dsh.child.pid,
    startedAt: getTimeMs(),
    root,
    home,
    workspace,
    profileDirectory,
    model,
    /** The profile's own API: an SdkClient or a WebClient. */
    client: undefined,
    /** Resolves to `{code, signal}`. */
    exited: dsh.exited,
    getStdout: () => dsh.stdout,
    getStderr: () => dsh.stderr,
    /** Replaces the row's config. The web profile reloads the row; sdk does so only with its `hmr` row enabled. */
    writeConfig,
    /** Runs another dsh command on this home. */
    runDsh: (...args) => runDsh(home, args),
    /** The `{pid, command}` of each live process that uses this home, except this host. */
    listProcesses: () => findProcessesUnder(root).filter(({ pid }) => pid !== host.pid),

    async createSession({ preset } = {}) {
      return host.getSession(await host.client.createSession({ preset, cwd: workspace }))
    },

    getSession(id) {
      if (!sessions.has(id)) sessions.set(id, new Session(id, { home, dsh, client: host.client, model }))
      return sessions.get(id)
    },

    /** Signals the host process only, not its children. Resolves as `exited` does. */
    kill(signal = 'SIGKILL') {
      dsh.child.kill(signal)
      return dsh.exited
    },

    /** Shuts the host down gracefully, and kills it after `STOP_TIMEOUT_MS`. Resolves as `exited` does. */
    stop() {
      if (host.client?.shutDown) host.client.shutDown()
      else dsh.child.kill('SIGTERM')
      return withTimeout(STOP_TIMEOUT_MS, dsh.exited, () => 'still running').catch(() => host.kill())
    },

    [Symbol.asyncDispose]: () => host.stop(),
  }

  runningHosts.add(host)
  dsh.exited.then(() => {
    runningHosts.delete(host)
    model.close()
  })
  try {
    const connecting = Client?.connect(dsh, { home, workspace })
    host.client = await withTimeout(BOOT_TIMEOUT_MS, connecting, () => `dsh has not booted:\n${dsh.stderr}`)
  } catch (error) {
    await host.kill()
    throw error
  }
  return host
}
