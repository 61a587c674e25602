// The daemon's session. It belongs to the root context, so that a reload of the row does not dispose of it.

import type { DaemonSession, PromptSection } from '#generated'
import type { AgentHandle, AgentSpec, Context } from '../host/types.js'

export function createDaemonSessionAdapter(root: Context): DaemonSession {
  let current: { handle: AgentHandle; keepAlive: NodeJS.Timeout } | undefined
  let brief: PromptSection

  const createSpec = (): AgentSpec => ({
    agentOptions: root.agentDefaultModel.currentSelection(),
    setup(scope) {
      scope.get('systemPrompt')?.section({ ...brief, text: () => brief.text, interpolate: false })
    },
  })

  function holdAgent(handle: AgentHandle): void {
    current = { handle, keepAlive: setInterval(() => {}, 2 ** 30) }
  }
  root.effect(() => () => clearInterval(current?.keepAlive))

  return {
    setBrief(section) {
      brief = section
    },
    async resumeSession(session) {
      try {
        holdAgent(await root.agents.resume({ ...createSpec(), resumeSessionId: session }))
        return true
      } catch (error) {
        if ((error as Error).name === 'SessionPersistenceNotFoundError') return false
        throw error
      }
    },
    async createSession(session) {
      holdAgent(await root.agents.create({ ...createSpec(), sessionId: session, meta: { cwd: process.cwd() } }))
    },
    async closeSession() {
      clearInterval(current?.keepAlive)
      await current?.handle.dispose()
    },
  }
}
