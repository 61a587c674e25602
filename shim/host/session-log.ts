// Reads a loaded session's log.

import type { Turn } from '#generated'
import type { Session, SessionEvent } from './types.js'

function* readEventsInReverse(session: Session): Generator<SessionEvent> {
  for (let seq = session.seq - 1; seq >= 0; seq--) yield session.eventAt(seq)
}

export function findLoggedMessages(session: Session, ids: string[]): string[] {
  const missing = new Set(ids)
  for (const event of readEventsInReverse(session)) {
    if (missing.size === 0) break
    if (event.type === 'user/message') missing.delete(event.data.id)
  }
  return ids.filter((id) => !missing.has(id))
}

export function listInheritedTools(session: Session): string[] {
  const tools = new Set<string>()
  for (let seq = 0; seq < session.inheritedEventCount; seq++) {
    const event = session.eventAt(seq)
    if (event.type === 'tool/call' || event.type === 'tool/ptc-dispatch-start') tools.add(event.data.name)
  }
  return [...tools]
}

export function getLastTurn(session: Session): Turn | null {
  let turn: Turn | null = null
  const errorCodes = new Map<string, string>()
  for (const event of readEventsInReverse(session)) {
    if (event.type === 'turn/end') {
      turn = { number: event.data.turn, end: event.data.reason, messages: [], reply: '', failedCalls: [] }
    }
    if (!turn) continue
    if (event.type === 'turn/start') break
    if (event.type === 'user/message') turn.messages.push(event.data.id)
    if (event.type === 'tool/result' && event.data.error) {
      errorCodes.set(event.data.message.toolCallId, event.data.error.code)
    }
    if (event.type === 'tool/call') {
      const code = errorCodes.get(event.data.callId)
      if (code) turn.failedCalls.unshift({ tool: event.data.name, code })
    }
    if (event.type === 'assistant/message') {
      turn.reply ||= event.data.message.content.map((block) => (block.type === 'text' ? block.text : '')).join('')
    }
  }
  return turn
}
