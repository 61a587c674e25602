// The part of the host's client API that we use. The host publishes no types for this version.
import type { ComponentType } from 'react'
import type { Translate } from './locale/index.js'

export interface SessionStatus {
  pendingInteraction?: { kind: string; toolName?: string; callId?: string }
}

/** What every slot's component gets. */
export interface SlotProps {
  t: Translate
  useSessions<T>(select: (sessions: { byId: Record<string, { displayTitle?: string } | undefined> }) => T): T
  useSessionStatus<T>(select: (statuses: Map<string, SessionStatus>) => T): T
}

interface SlotOptions {
  name: string
  locale: string
  id?: string
  key?: string
  order?: number
  priority?: number
  label?: () => string
}

type Dispose = () => void

export interface Context {
  effect(start: () => Dispose): void
  inject(services: (keyof Context)[], use: (scope: Context) => void): void
  get<Name extends keyof Context>(name: Name): Context[Name] | undefined
  locale: {
    register(namespace: string, dictionaries: Record<string, object>): Dispose
    bind(namespace: string): Translate
  }
  slots: {
    inject(slot: string, register: () => Dispose): void
    register<Props>(options: SlotOptions, component: ComponentType<Props>): Dispose
    entries<Props>(slot: string): { component: ComponentType<Props> }[]
  }
  uiSession: { sessionStatus: { getSnapshot(): Map<string, SessionStatus>; subscribe(listener: () => void): Dispose } }
  'uiSession.sessionStatus': unknown
  uiWorkspace: { openSession(session: string): void }
}
