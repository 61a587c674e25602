// The loading, error and empty states of a tab.
import type { ReactElement, ReactNode } from 'react'
import { useScope } from '../settings/context.js'
import type { PollingState } from '../use-polling.js'

export const EmptyState = ({ title, children }: { title: string; children: ReactNode }): ReactElement => (
  <div className="dshw-empty">
    <strong>{title}</strong>
    <p>{children}</p>
  </div>
)

export function ErrorBanner({ cause }: { cause: string }): ReactElement {
  const { t } = useScope()
  return (
    <div role="alert" className="dshw-banner dshw-bad">
      <strong>{t('failure.title')}</strong>
      <p>{cause ? `${cause} ${t('failure.advice')}` : t('failure.unreachable')}</p>
    </div>
  )
}

/** The last response remains below an error, so that a short outage does not empty the page. */
export function PollingResult<Response>(props: {
  polling: PollingState<Response>
  children(response: Response): ReactNode
}): ReactElement {
  const { t } = useScope()
  const { response, failure } = props.polling
  return (
    <>
      {failure && <ErrorBanner cause={failure.message} />}
      {response !== undefined ? props.children(response) : !failure && <p className="dshw-dim">{t('loading')}</p>}
    </>
  )
}
