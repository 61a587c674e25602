// What every part of the section takes from the host.
import { createContext, useContext } from 'react'
import type { SlotProps } from '../host.js'

interface Scope extends SlotProps {
  /** Closes the settings, and shows the conversation. */
  open(session: string): void
}

export const ScopeContext = createContext<Scope | undefined>(undefined)

export const useScope = (): Scope => useContext(ScopeContext) as Scope
