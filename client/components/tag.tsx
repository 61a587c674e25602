import type { ReactElement, ReactNode } from 'react'

export type Tone = 'good' | 'warn' | 'bad' | 'plain'

export const Tag = ({ tone, children }: { tone: Tone; children: ReactNode }): ReactElement => (
  <span className={`dshw-tag dshw-${tone}`}>{children}</span>
)
