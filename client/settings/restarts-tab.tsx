// Past restarts, and the button for one more.
import { type ReactElement, useEffect, useState } from 'react'
import type { RestartView } from '#generated'
import { sendRequest } from '../api.js'
import { ActionButton } from '../components/buttons.js'
import { ConversationLink, Field, RelativeTime } from '../components/fields.js'
import { EmptyState, PollingResult } from '../components/load-state.js'
import { usePolling } from '../use-polling.js'
import { useScope } from './context.js'

/** After this, a host that is not back is shown as a failure. */
const RESTART_TIMEOUT_MS = 90_000

export function RestartsTab(): ReactElement {
  const { t } = useScope()
  const polling = usePolling({ type: 'restarts' })
  /** Which restart was the last when the button started another. */
  const [requested, setRequested] = useState<{ after?: string }>()
  const last = polling.response?.[0]
  const isRestarting = requested !== undefined && (last?.boot === requested.after || (!!last?.stoppedAt && !last.upAt))
  useEffect(() => {
    const timer = requested && setTimeout(() => setRequested(undefined), RESTART_TIMEOUT_MS)
    return () => clearTimeout(timer)
  }, [requested])

  async function restart(): Promise<void> {
    await sendRequest({ type: 'restart' })
    setRequested({ after: last?.boot })
  }

  return (
    <>
      {isRestarting ? (
        <p role="status" className="dshw-banner dshw-warn">
          {t('restart.inProgress')}
        </p>
      ) : (
        <div className="dshw-actions">
          <ActionButton
            label={t('restart')}
            busyLabel={t('restart.trying')}
            confirmation={{ message: t('restart.question'), label: t('restart.confirmed') }}
            onAction={restart}
          />
        </div>
      )}
      <PollingResult polling={isRestarting ? { ...polling, failure: undefined } : polling}>
        {(restarts) =>
          restarts.length === 0 ? (
            <EmptyState title={t('restarts.empty')}>{t('restarts.hint')}</EmptyState>
          ) : (
            restarts.map((entry) => <Restart key={entry.boot} restart={entry} />)
          )
        }
      </PollingResult>
    </>
  )
}

function Restart({ restart }: { restart: RestartView }): ReactElement {
  const { t } = useScope()
  const { reason, caller, decidedAt, stoppedAt, upAt, continued } = restart
  const downtime =
    stoppedAt && upAt && t('restart.seconds', { seconds: (Math.max(upAt - stoppedAt, 0) / 1000).toFixed(1) })
  return (
    <article>
      <header>
        <p className="dshw-grow">{reason}</p>
        <RelativeTime time={decidedAt} />
      </header>
      <dl>
        <Field name={t('restart.by')}>{caller ? <ConversationLink session={caller} /> : t('restart.settings')}</Field>
        <Field name={t('restart.downtime')}>{downtime || t(stoppedAt ? 'restart.pending' : 'restart.cancelled')}</Field>
        <Field name={t('restart.continued')}>
          {continued.length === 0 && t('restart.nobody')}
          {continued.map((session) => (
            <div key={session}>
              <ConversationLink session={session} />
            </div>
          ))}
        </Field>
      </dl>
    </article>
  )
}
