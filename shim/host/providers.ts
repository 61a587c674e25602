// The shell and file system providers behind an agent's tools.

import type { ProviderKind } from '#generated'
import { type Agent, type Context, ORIGINAL, type Service } from './types.js'

type ProviderName = 'shell' | 'fs'

/** The rows whose behaviour the addon reproduces with raw pipes and native reads. */
const STOCK_ROW = /^@deepseek-ai\/dsh-(bash|pwsh|fs|sandbox|subprocess)-(local|sandbox)$/

/** A preset's own provider takes precedence over the host's. */
export const findProvider = <Name extends ProviderName>(root: Context, agent: Agent, name: Name) =>
  root.get('agentPresets')?.serviceFor(agent, name) ?? root.get(name)

const unwrapService = (service: Service | undefined) => service?.[ORIGINAL] ?? service

function isStockService(service: Service | undefined): boolean {
  const provider = unwrapService(service)
  if (!provider) return false
  const hasReplacedMethod = Object.keys(provider).some((key) => key in Object.getPrototypeOf(provider))
  return STOCK_ROW.test(provider.ctx?.fiber.entry?.options.name ?? '') && !hasReplacedMethod
}

export function getProviderKind(root: Context, agent: Agent, name: ProviderName): ProviderKind {
  const provider = unwrapService(findProvider(root, agent, name))
  if (!provider) return 'missing'
  // A preset's own shell may have its own `subprocess` and `sandbox` too.
  const isPresetShell = name === 'shell' && provider !== unwrapService(root.get(name))
  return isStockService(provider) && !isPresetShell ? 'stock' : 'custom'
}

/** The host's own sandboxes restrict only file access. Any other may restrict the network too. */
export function usesHostNetwork(root: Context, agent: Agent): boolean {
  if (getProviderKind(root, agent, 'shell') !== 'stock' || !isStockService(root.get('subprocess'))) return false
  if (root.shell.sandboxMode === undefined) return true
  if (root.sandboxPolicy.resolve({ session: agent.session }).mode === 'danger-full-access') return true
  return isStockService(root.sandbox) && !root.sandbox.runnerCommand
}
