// The history of events, which the server filters and pages.
import { type ReactElement, useId, useState } from 'react'
import type { EventFilter } from '#generated'
import { CopyButton } from '../components/buttons.js'
import { EmptyState, PollingResult } from '../components/load-state.js'
import { Pager, usePaging } from '../components/pager.js'
import { usePolling } from '../use-polling.js'
import { useScope } from './context.js'
import { EventRow } from './event-row.js'
import { SourceStatus } from './source-status.js'

const FILTERS = ['all', 'matched', 'unmatched', 'conflict', 'failed'] as const

export function EventsTab(): ReactElement {
  const { t } = useScope()
  const [{ search, filter }, setQuery] = useState({ search: '', filter: 'all' as EventFilter | 'all' })
  const [paging, types] = [usePaging(), useId()]
  /** While rows are open, new events must not push them off the first page. */
  const [pinned, setPinned] = useState({ rows: 0, before: 0 })
  const before = paging.before ?? (pinned.rows > 0 ? pinned.before : null)
  const polling = usePolling({ type: 'events', query: { search, filter: filter === 'all' ? null : filter, before } })

  function pinList(): () => void {
    setPinned(({ rows }) => ({ rows: rows + 1, before: (polling.response?.page.events[0]?.seq ?? 0) + 1 }))
    return () => setPinned((last) => ({ ...last, rows: last.rows - 1 }))
  }

  function updateQuery(change: { search: string } | { filter: typeof filter }): void {
    setQuery({ search, filter, ...change })
    paging.goToPage(null)
  }

  return (
    <PollingResult polling={polling}>
      {({ page, sources, curl, problem }) => (
        <>
          <SourceStatus report={sources} />
          {page.types.length === 0 ? (
            <EmptyState title={t('events.empty')}>{t('events.hint')}</EmptyState>
          ) : (
            <div className="dshw-actions">
              <input
                type="search"
                className="dshw-grow"
                list={types}
                value={search}
                aria-label={t('events.search')}
                placeholder={t('events.search')}
                onChange={({ target }) => updateQuery({ search: target.value })}
              />
              <datalist id={types}>
                {page.types.map((type) => (
                  <option key={type} value={type} />
                ))}
              </datalist>
              <select
                aria-label={t('events.filter')}
                value={filter}
                onChange={({ target }) => updateQuery({ filter: target.value as typeof filter })}
              >
                {FILTERS.map((name) => (
                  <option key={name} value={name}>
                    {t(`filter.${name}`)}
                  </option>
                ))}
              </select>
            </div>
          )}
          {page.types.length > 0 && page.events.length === 0 && (
            <EmptyState title={t('events.noneFound')}>{t('events.filterHint')}</EmptyState>
          )}
          {page.events.length > 0 && (
            <section className="dshw-list">
              {page.events.map((event) => (
                <EventRow
                  key={`${event.seq} ${filter} ${search}`}
                  event={event}
                  refresh={polling.refresh}
                  pinList={pinList}
                />
              ))}
            </section>
          )}
          <Pager paging={paging} next={page.next} />
          {(problem || !curl) && <p className="dshw-banner dshw-warn">{problem ?? t('events.off')}</p>}
          {curl && (
            <section>
              <header>
                <h3 className="dshw-grow">{t('events.send')}</h3>
                <CopyButton label={t('events.copy')} text={curl} />
              </header>
              <pre>{curl}</pre>
            </section>
          )}
        </>
      )}
    </PollingResult>
  )
}
