// The one engine of this process. It is attached to the host's root context, so that it outlives the reload of any row.

import type { App, Console } from '#generated'
import { createAgentLoopAdapter } from './adapters/agent-loop.js'
import { createAgentsAdapter, forwardAgentEvents } from './adapters/agents.js'
import { createApprovalsAdapter } from './adapters/approvals.js'
import { createAttachmentsAdapter } from './adapters/attachments.js'
import { crypto } from './adapters/crypto.js'
import { createDaemonSessionAdapter } from './adapters/daemon-session.js'
import { createJobsAdapter } from './adapters/jobs.js'
import { createLifecycleAdapter } from './adapters/lifecycle.js'
import { createNetworkAdapter } from './adapters/network.js'
import { createProcessesAdapter } from './adapters/processes.js'
import { createCredentialsAdapter, forwardHostSecrets } from './adapters/secrets.js'
import { plugins } from './adapters/service.js'
import { createToolsAdapter } from './adapters/tools.js'
import { web } from './adapters/web.js'
import { getHostInfoAtLoad, getHostInfoWhenReady } from './host/capabilities.js'
import type { Context } from './host/types.js'
import { Channel, encode, getErrorMessage, warn } from './rpc/channel.js'
import { loadAddon } from './rpc/load-addon.js'

const APPS: [keyof Context, App][] = [
  ['webStartup', 'web'],
  ['sdkAppStartup', 'sdk'],
  ['acpAppStartup', 'acp'],
  ['headlessStartup', 'headless'],
]

const MAX_CRASH_TO_SHUTDOWN_MS = 1000

/** Null if this host or this machine cannot run it. */
let engine: Channel | null | undefined

/** Prints the cause once if the engine cannot start. It does not throw, because that crashes an older host. */
export function getEngine(root: Context): Channel | null {
  if (engine !== undefined) return engine
  engine = null
  try {
    engine = connect(root)
  } catch (error) {
    process.stderr.write(`${getErrorMessage(error)}\n`)
  }
  return engine
}

function connect(root: Context): Channel {
  const addon = loadAddon()
  const error = addon.checkCompatibility(encode(getHostInfoAtLoad(root)))
  if (error) throw new Error(error)
  const { name, home } = root.profileContext
  const channel = new Channel(addon, { name, home })
  const console: Console = {
    warn,
    print: (line) => void process.stdout.write(`${line}\n`),
    exit: (code) => root.appExit(code),
  }
  channel.setAdapters({
    ...createAgentsAdapter(root),
    ...createAgentLoopAdapter(root, channel),
    ...createDaemonSessionAdapter(root),
    ...createJobsAdapter(root, channel),
    ...createToolsAdapter(root),
    ...createProcessesAdapter(root, channel),
    ...createApprovalsAdapter(root),
    ...createAttachmentsAdapter(root),
    ...createCredentialsAdapter(root, channel),
    ...createLifecycleAdapter(root),
    ...createNetworkAdapter(root),
    ...crypto,
    ...web,
    ...plugins,
    ...console,
  })
  forwardAgentEvents(root, channel)
  forwardHostSecrets(root, addon)
  root.appReady.onReady(() => {
    const warning = addon.checkCompatibility(encode(getHostInfoWhenReady(root)))
    if (warning) warn(warning)
    // Deferred so that the connecting row starts first, in case the host is ready already.
    queueMicrotask(() =>
      channel.sendEvent({ type: 'ready', app: APPS.find(([service]) => root.get(service))?.[1] ?? 'none' }),
    )
  })
  // An unhandled error makes the host start an orderly shutdown immediately.
  let crashedAt = Number.NEGATIVE_INFINITY
  for (const event of ['unhandledRejection', 'uncaughtExceptionMonitor']) {
    process.prependListener(event as 'uncaughtExceptionMonitor', () => {
      crashedAt = performance.now()
    })
  }
  root.effect(() => async () => {
    channel.sendEvent({ type: 'closing', crashed: performance.now() - crashedAt < MAX_CRASH_TO_SHUTDOWN_MS })
    await channel.sendRequest({ type: 'shutdown' })
  })
  return channel
}
