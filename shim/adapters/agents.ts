// Agents: the calls that Rust makes on them, and their events.

import type { Agents, LoadResult, StepChange } from '#generated'
import { findLoggedMessages, getLastTurn } from '../host/session-log.js'
import { type Agent, type Context, getAgent, isRoot } from '../host/types.js'
import { type Channel, getErrorMessage, warn } from '../rpc/channel.js'
import { isTurnSuspended } from './agent-loop.js'

const LOAD_ERRORS: Record<string, LoadResult> = {
  'session/not-found': 'notFound',
  'session/agent-busy': 'notFound',
  'session/writer-held': 'locked',
}

export function createAgentsAdapter(root: Context): Agents {
  const isArchived = (session: string) => root.get('workspaceRegistry')?.archivedSessionIds.includes(session)
  const findHeader = async (session: string) =>
    (await root.sessionQuery.listSessions()).find(({ header }) => header.id === session)?.header
  return {
    wakeAgent(session, message) {
      const agent = getAgent(root, session)
      if (isArchived(session)) return 'archived'
      if (agent.status !== 'idle' && !isTurnSuspended(agent)) return 'busy'
      // Without a placeholder at the head of this queue too, its first prompt would share the wake's request.
      if (agent.inbox.nextTurn.length > 0)
        agent.inbox.splice('next-turn', 0, 0, [{ ...message, id: `${message.id}-0` }])
      agent.steer(message)
      return 'opened'
    },
    async loadSession(session) {
      if (isArchived(session)) return (await findHeader(session)) ? 'archived' : 'notFound'
      const { error } = await root.sessionController.resolveAgent(session)
      if (!error) return 'loaded'
      const result = LOAD_ERRORS[error.code]
      if (result) return result
      throw error
    },
    async isOpenRoot(session) {
      const header = await findHeader(session)
      return header !== undefined && header.origin !== 'subagent' && !isArchived(session)
    },
    findLoggedMessages: (session, ids) => findLoggedMessages(getAgent(root, session).session, ids),
    getLastTurn: (session) => getLastTurn(getAgent(root, session).session),
    async flushSession(session) {
      await root.sessions.flush(getAgent(root, session).session)
    },
    async getWorkingDirectory(session) {
      const agent = getAgent(root, session)
      const path = await root.agents.withInitiator(agent, () => root.workingDirectory.ensure(agent))
      return { path, local: root.fs.processPathFromHostPath(path) !== undefined }
    },
  }
}

function forwardArchiveChanges(root: Context, engine: Channel): void {
  const reportArchive = ({ archivedSessionIds }: Context['workspaceRegistry']): void => {
    // The host also rejects the steps of an archived session's subagents. The loop visits the ids that it adds.
    const sessions = new Set(archivedSessionIds)
    const subagents = root.agents.list().filter(({ session }) => session.header.origin === 'subagent')
    for (const parent of sessions) {
      for (const { id, session } of subagents) if (session.header.parentSession === parent) sessions.add(id)
    }
    engine.sendEvent({ type: 'archiveChanged', sessions: [...sessions] })
  }
  root.appReady.onReady(() => {
    const registry = root.get('workspaceRegistry')
    if (registry) reportArchive(registry)
  })
  root.on('domain/changed', ({ domain, table, operation, value }) => {
    // The registry still has its previous state during this event.
    if (domain === 'workspace' && table === '' && operation === 'put')
      reportArchive(value as Context['workspaceRegistry'])
  })
}

export function forwardAgentEvents(root: Context, engine: Channel): void {
  forwardArchiveChanges(root, engine)
  const reportLoaded = (agent: Agent): void => {
    engine.sendEvent({
      type: 'agentLoaded',
      session: agent.id,
      root: isRoot(root, agent),
      busy: agent.status === 'running',
    })
  }
  root.agents.list().forEach(reportLoaded)
  root.on('agent/created', ({ agent }) => reportLoaded(agent))
  root.on('agent/disposed', ({ agent }) => engine.sendEvent({ type: 'agentDisposed', session: agent.id }))
  root.on('agent/status', ({ agent, status }) =>
    engine.sendEvent({ type: 'agentStatus', session: agent.id, busy: status === 'running' }),
  )
  root.on('agent/inbox/discarded', ({ agent, message }) =>
    engine.sendEvent({ type: 'messageDiscarded', session: agent.id, id: message.id }),
  )
  root.on('session/event', (session, event) => {
    if (event.type === 'user/message')
      engine.sendEvent({ type: 'messageLogged', session: session.id, id: event.data.id })
    if (event.type === 'tool/call' || event.type === 'tool/ptc-dispatch-start')
      engine.sendEvent({ type: 'toolCalled', session: session.id, tool: event.data.name })
    if (event.type === 'turn/end') engine.sendEvent({ type: 'turnEnded', session: session.id, end: event.data.reason })
  })
  // Outermost, so that notices are rendered after slow hooks such as compaction, and only for a step that will happen.
  root.on(
    'agent/pre-step',
    async ({ agent, messages, step, signal }, next) => {
      if (step === 1) {
        signal.addEventListener('abort', () =>
          engine.sendEvent({ type: 'turnEnded', session: agent.id, end: { kind: 'aborted', reason: signal.reason } }),
        )
      }
      const decision = await next()
      if (decision.kind === 'reject' || signal.aborted) return decision
      const dequeued = messages.map(({ id, source }) => ({ id, kind: source.kind }))
      try {
        const change = await engine.sendRequest<StepChange>({
          type: 'step',
          session: agent.id,
          dequeued,
          first: step === 1,
        })
        if (change.type === 'requeue') {
          const requeued = messages.filter(({ id }) => change.keep.includes(id))
          // A step dequeues all of next-step, and then one message of next-turn.
          agent.inbox.splice('next-turn', 0, 0, requeued.splice(-1))
          agent.inbox.splice('next-step', 0, 0, requeued)
        }
        if (change.type !== 'edit') return { ...decision, messages: [] }
        const retained = decision.messages.filter(({ id }) => !change.remove.includes(id))
        return { ...decision, messages: [...retained, ...change.add] }
      } catch (error) {
        warn(getErrorMessage(error))
        return decision
      }
    },
    { prepend: true },
  )
}
