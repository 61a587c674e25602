// Cursor-based paging.
import { type ReactElement, useState } from 'react'
import { useScope } from '../settings/context.js'

export interface Paging {
  /** Null for the newest page. */
  before: number | null
  goToPage(before: number | null): void
  back(): void
}

export function usePaging(): Paging {
  const [cursors, setCursors] = useState<number[]>([])
  return {
    before: cursors.at(-1) ?? null,
    goToPage: (before) => setCursors(before === null ? [] : [...cursors, before]),
    back: () => setCursors(cursors.slice(0, -1)),
  }
}

/** Its buttons are never `disabled`, which would remove the keyboard focus. */
export function Pager({ paging, next }: { paging: Paging; next: number | null }): ReactElement | null {
  const { t } = useScope()
  if (paging.before === null && next === null) return null
  const hasNextPage = next !== null && next !== paging.before
  return (
    <div className="dshw-actions">
      <button type="button" aria-disabled={paging.before === null} onClick={paging.back}>
        {t('newer')}
      </button>
      <button type="button" aria-disabled={!hasNextPage} onClick={() => hasNextPage && paging.goToPage(next)}>
        {t('older')}
      </button>
    </div>
  )
}
