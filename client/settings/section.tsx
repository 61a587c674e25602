// "Watches & events": four tabs, of which only the selected one polls the host.
import { type KeyboardEvent, type ReactElement, useId, useState } from 'react'
import type { SlotProps } from '../host.js'
import { ScopeContext } from './context.js'
import { EventsTab } from './events-tab.js'
import { RestartsTab } from './restarts-tab.js'
import { WaitsTab } from './waits-tab.js'
import { WatchesTab } from './watches-tab.js'

const TABS = [
  { name: 'watches', Panel: WatchesTab },
  { name: 'waits', Panel: WaitsTab },
  { name: 'events', Panel: EventsTab },
  { name: 'restarts', Panel: RestartsTab },
] as const

interface Props extends SlotProps {
  close(): void
  open(session: string): void
}

export function Section({ close, open, ...host }: Props): ReactElement {
  const [selectedIndex, setSelectedIndex] = useState(0)
  const id = useId()
  const { Panel } = TABS[selectedIndex] ?? TABS[0]

  function handleKeyDown(event: KeyboardEvent<HTMLElement>): void {
    const nextIndex = { ArrowLeft: selectedIndex - 1, ArrowRight: selectedIndex + 1, Home: 0, End: -1 }[event.key]
    if (nextIndex === undefined) return
    event.preventDefault()
    const index = (nextIndex + TABS.length) % TABS.length
    setSelectedIndex(index)
    event.currentTarget.querySelectorAll('button')[index]?.focus()
  }

  function openAndClose(session: string): void {
    open(session)
    close()
  }

  return (
    <ScopeContext.Provider value={{ ...host, open: openAndClose }}>
      <section className="dshw dshw-section">
        <h2>{host.t('title')}</h2>
        <div role="tablist" aria-label={host.t('title')} onKeyDown={handleKeyDown}>
          {TABS.map(({ name }, index) => (
            <button
              key={name}
              type="button"
              role="tab"
              id={`${id}-${index}`}
              aria-controls={id}
              aria-selected={index === selectedIndex}
              tabIndex={index === selectedIndex ? 0 : -1}
              onClick={() => setSelectedIndex(index)}
            >
              {host.t(`tab.${name}`)}
            </button>
          ))}
        </div>
        <div role="tabpanel" id={id} aria-labelledby={`${id}-${selectedIndex}`} tabIndex={-1}>
          <Panel />
        </div>
      </section>
    </ScopeContext.Provider>
  )
}
