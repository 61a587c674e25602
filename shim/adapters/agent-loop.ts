// What keeps an agent's loop consistent with its watches and waits: its goal, its context and the end of its turn.

import type { ActiveGoal, AgentLoop } from '#generated'
import { listInheritedTools } from '../host/session-log.js'
import { type Agent, type Context, getAgent } from '../host/types.js'
import { type Channel, getErrorMessage, warn } from '../rpc/channel.js'

/** The function that resumes each suspended turn: one that is kept open, with no request, after its last step. */
const suspendedTurns = new WeakMap<Agent, () => void>()

export const isTurnSuspended = (agent: Agent): boolean => suspendedTurns.has(agent)

function getActiveGoal(root: Context, agent: Agent): ActiveGoal | null {
  const goal = root.get('goals')?.get(agent)
  return goal?.phase === 'active' ? { id: goal.id, isArmed: goal.activation === 'armed' } : null
}

async function suspendTurn(engine: Channel, agent: Agent, signal: AbortSignal): Promise<void> {
  if (signal.aborted || agent.inbox.nextStep.length + agent.inbox.nextTurn.length > 0) return
  const { promise, resolve } = Promise.withResolvers<void>()
  const resume = (): void => resolve()
  suspendedTurns.set(agent, resume)
  signal.addEventListener('abort', resume)
  engine.sendEvent({ type: 'turnSuspended', session: agent.id })
  try {
    await Promise.race([promise, engine.sendRequest({ type: 'waitForSubscriptions', session: agent.id })])
  } finally {
    suspendedTurns.delete(agent)
    signal.removeEventListener('abort', resume)
    engine.sendEvent({ type: 'agentStatus', session: agent.id, busy: true })
  }
}

export function createAgentLoopAdapter(root: Context, engine: Channel): AgentLoop {
  const contexts = new WeakMap<Agent, string>()
  root.inject(['systemPrompt'], ({ systemPrompt }) => {
    // The host evaluates `text` again after the step hook, which is when Rust updates it.
    const text = ({ agent }: { agent?: Agent }): string => (agent && contexts.get(agent)) ?? ''
    systemPrompt.context({ name: 'dsh-watch', order: 1000, text, interpolate: false, required: true })
  })
  root.on('agent/inbox/inserted', ({ agent }) => suspendedTurns.get(agent)?.())
  root.on('agent/turn-stopping', async ({ agent, signal }) => {
    try {
      const request = { type: 'turnStopping', session: agent.id, goal: getActiveGoal(root, agent) } as const
      if (await engine.sendRequest<boolean>(request)) await suspendTurn(engine, agent, signal)
    } catch (error) {
      warn(getErrorMessage(error))
    }
  })
  return {
    setContext: (session, text) => void contexts.set(getAgent(root, session), text),
    disarmGoal: (session) => void root.goals.disarm(getAgent(root, session)),
    rearmGoal(session, id) {
      const agent = getAgent(root, session)
      const goal = root.goals.get(agent)
      // `resume` would also reactivate a paused or blocked goal.
      if (goal?.id === id && goal.phase === 'active' && goal.activation !== 'armed')
        root.goals.resume(agent, { id, revision: goal.revision })
    },
    getLineage(id) {
      const { session } = getAgent(root, id)
      return { parent: session.header.parentSession ?? null, inheritedTools: listInheritedTools(session) }
    },
  }
}
