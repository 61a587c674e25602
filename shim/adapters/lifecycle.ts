// The host's own process: how it was started, what it would lose by stopping, and stopping it.
import { spawn, spawnSync } from 'node:child_process'
import { isSea } from 'node:sea'
import type { AgentView, FailedRow, Handoff, Lifecycle } from '#generated'
import { findLoggedMessages } from '../host/session-log.js'
import {
  type Agent,
  type Context,
  getAgent,
  type HostMessage,
  type LoaderEntry,
  readHostVersion,
} from '../host/types.js'

const FIBER_PENDING = 0
const FIBER_ACTIVE = 2
/** The host deletes the variables of a proxy that it cannot use. Names are case-insensitive on Windows. */
const DELETED_BY_HOST = ['HTTP_PROXY', 'HTTPS_PROXY'].flatMap((name) =>
  process.platform === 'win32' ? [name] : [name, name.toLowerCase()],
)

function hasFailed(entry: LoaderEntry): boolean {
  try {
    return !entry.disabled && entry.fiber?.state !== FIBER_ACTIVE
  } catch {
    return true // Its `disabled` expression throws.
  }
}

function describeFailure({ options, fiber }: LoaderEntry): FailedRow {
  const dependencies = fiber?.state === FIBER_PENDING ? Object.keys(fiber.inject) : []
  return { id: options.id, waitingFor: dependencies.filter((service) => fiber?.ctx.get(service) === undefined) }
}

function runHandoff(handoff: Handoff): void {
  if (handoff.type === 'exit') {
    process.exitCode = handoff.code
    return
  }
  const [file = '', ...args] = handoff.argv
  const options = { env: handoff.env, stdio: 'ignore', windowsHide: true } as const
  if (handoff.type === 'exec') process.execve?.(file, handoff.argv, handoff.env)
  // A detached PowerShell has no console and ends at once, so that script detaches a copy of itself.
  else if (process.platform === 'win32') spawnSync(file, args, options)
  else spawn(file, args, { ...options, detached: true })
}

export function createLifecycleAdapter(root: Context): Lifecycle {
  /** Messages that a step has dequeued and not logged yet, as during compaction. A shutdown would lose them. */
  const dequeued = new WeakMap<object, HostMessage[]>()
  root.on('agent/inbox/claimed', ({ agent, message }) => {
    dequeued.set(agent.session, [...(dequeued.get(agent.session) ?? []), message])
  })
  root.on('session/event', (session, { type }) => {
    if (type === 'user/message' || type === 'turn/end') dequeued.delete(session)
  })

  /** Any signal beyond the one that `stopHost` emits is the operator's, and cancels the handoff. */
  let signalCount = 0
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.prependListener(signal, () => signalCount++)

  function createAgentView(agent: Agent): AgentView {
    const { origin, parentSession } = agent.session.header
    const goal = root.get('goals')?.get(agent)
    const jobs = root.get('jobs')?.list(agent.id) ?? []
    return {
      session: agent.id,
      title: root.get('sessionTitle')?.get(agent.session)?.title ?? null,
      owner: origin === 'subagent' ? (parentSession ?? null) : null,
      busy: agent.status === 'running',
      archived: root.get('workspaceRegistry')?.archivedSessionIds.includes(agent.id) ?? false,
      queues: {
        nextStep: agent.inbox.nextStep,
        nextTurn: [...(dequeued.get(agent.session) ?? []), ...agent.inbox.nextTurn],
      },
      armedGoal: goal?.phase === 'active' && goal.activation === 'armed' ? goal.id : null,
      jobs: jobs.filter(({ owner, status }) => owner === agent.id && status === 'running'),
    }
  }
  const listAgents = () => root.agents.list().map(createAgentView)

  return {
    listAgents,
    getVersion: () => readHostVersion(root),
    getLaunchInfo() {
      const server = root.get('webServer')
      const inherited = [...new Set([...Object.keys(process.env), ...DELETED_BY_HOST])].flatMap((name) => {
        const value = root.launchEnvironment.getFrom(name, ['process'])?.value
        return value === undefined ? [] : [[name, value] as const]
      })
      return {
        program: isSea() ? [process.execPath] : [process.execPath, ...process.execArgv, ...process.argv.slice(1, 2)],
        args: process.argv.slice(2),
        cwd: root.profileContext.cwd,
        env: Object.fromEntries(inherited),
        listener: server
          ? { host: server.host, port: server.port, origin: server.getOrigin(), config: server.config }
          : null,
        canExec: process.platform !== 'win32',
      }
    },
    listFailedRows: () => [...root.loader.entries()].filter(hasFailed).map(describeFailure),
    stopHost(handoff) {
      const agents = listAgents()
      if (signalCount > 0) return agents
      process.on('exit', () => signalCount === 1 && runHandoff(handoff))
      process.emit('SIGTERM')
      return agents
    },
    async requeueMessages(session, { nextStep, nextTurn }) {
      const agent = getAgent(root, session)
      for (const [target, messages] of [
        ['next-step', nextStep],
        ['next-turn', nextTurn],
      ] as const) {
        const ids = messages.map(({ id }) => id)
        const queued = [...agent.inbox.nextStep, ...agent.inbox.nextTurn].map(({ id }) => id)
        const present = [...queued, ...findLoggedMessages(agent.session, ids)]
        agent.inbox.splice(
          target,
          0,
          0,
          messages.filter(({ id }) => !present.includes(id)),
        )
      }
      await root.sessions.flush(agent.session)
    },
  }
}
