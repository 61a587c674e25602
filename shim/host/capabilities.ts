// Detects which parts of dsh's API, as types.ts declares it, this host lacks.

import type { HostInfo } from '#generated'
import { type Context, readHostVersion } from './types.js'

type ServiceName = Extract<keyof Context, string>
type Members = { [Service in ServiceName]?: Extract<keyof Context[Service], string>[] }

const MEMBERS: Members = {
  agentDefaultModel: ['currentSelection'],
  agentPresets: ['serviceFor'],
  agents: ['get', 'list', 'create', 'resume', 'withInitiator'],
  appReady: ['onReady'],
  approval: ['effectivePolicy', 'request'],
  attachments: ['saveImage'],
  commands: ['register'],
  connection: ['fetch'],
  credentials: ['resolve'],
  goals: ['get', 'disarm', 'resume'],
  fs: ['processPathFromHostPath'],
  jobs: ['start', 'list', 'get', 'readAt', 'events', 'wait'],
  launchEnvironment: ['getFrom'],
  loader: ['entries'],
  permissionPresets: ['current'],
  profileContext: ['name', 'home', 'dir', 'cwd', 'installAnchor'],
  sandbox: ['confine'],
  sandboxPolicy: ['resolve'],
  sessionController: ['resolveAgent'],
  sessionQuery: ['listSessions'],
  sessionTitle: ['get'],
  sessions: ['flush'],
  shell: ['resolve', 'execute'],
  shellEnv: ['collect'],
  subprocess: ['spawn', 'spawnTerminal'],
  systemPrompt: ['section', 'context'],
  tools: ['get', 'register', 'execute'],
  webServer: ['getOrigin', 'register'],
  workingDirectory: ['ensure'],
  workspaceRegistry: ['archivedSessionIds'],
}

/** The launcher provides these before any row starts. The host itself names a missing service that a row injects. */
const REQUIRED_AT_LOAD: ServiceName[] = ['appExit', 'appReady', 'launchEnvironment', 'loader', 'profileContext']
const REQUIRED_WHEN_READY: ServiceName[] = ['fs', 'sessions', 'workingDirectory']
const REQUIRED_WITH_SHELL: ServiceName[] = ['shellEnv', 'subprocess']
const REQUIRED_WITH_SANDBOX: ServiceName[] = ['sandbox', 'sandboxPolicy']
const REQUIRED_ON_WEB: ServiceName[] = ['connection', 'sessionController', 'sessionQuery', 'webServer']

function findMissing(root: Context, required: ServiceName[]): string[] {
  const members = Object.entries(MEMBERS).flatMap(([name, keys]) => {
    const service = root.get(name as ServiceName) as Record<string, unknown> | undefined
    return service ? keys.filter((key) => service[key] === undefined).map((key) => `${name}.${key}`) : []
  })
  return [...required.filter((name) => !root.get(name)), ...members]
}

function getHostInfo(root: Context, required: ServiceName[]): HostInfo {
  const { name = null, dir = null, installAnchor } = root.get('profileContext') ?? {}
  return {
    version: installAnchor ? readHostVersion(root) : null,
    profile: name,
    profileDirectory: dir,
    missing: findMissing(root, required),
  }
}

export const getHostInfoAtLoad = (root: Context): HostInfo => getHostInfo(root, REQUIRED_AT_LOAD)

/** Services start in no fixed order, so some can be checked only when the host is ready. */
export const getHostInfoWhenReady = (root: Context): HostInfo =>
  getHostInfo(root, [
    ...REQUIRED_WHEN_READY,
    ...(root.get('shell') ? REQUIRED_WITH_SHELL : []),
    ...(root.get('shell')?.sandboxMode ? REQUIRED_WITH_SANDBOX : []),
    ...(root.get('webStartup') ? REQUIRED_ON_WEB : []),
  ])
