// Values in a card: a time, a labelled field, a link to a conversation.
import type { ReactElement, ReactNode } from 'react'
import { formatAbsoluteTime, formatRelativeTime } from '../format.js'
import { useScope } from '../settings/context.js'

export const RelativeTime = ({ time }: { time: number }): ReactElement => (
  <time title={formatAbsoluteTime(time)}>{formatRelativeTime(time)}</time>
)

export const Field = ({ name, children }: { name: ReactNode; children: ReactNode }): ReactElement => (
  <>
    <dt>{name}</dt>
    <dd>{children}</dd>
  </>
)

export function Deadline({ time }: { time: number | null }): ReactElement {
  const { t } = useScope()
  return (
    <Field name={t('wait.deadline')}>
      {time ? (
        <>
          {formatAbsoluteTime(time)} <RelativeTime time={time} />
        </>
      ) : (
        t('wait.noDeadline')
      )}
    </Field>
  )
}

export function ConversationLink({ session }: { session: string }): ReactElement {
  const { t, open, useSessions } = useScope()
  const title = useSessions(({ byId }) => byId[session]?.displayTitle)
  return (
    <button
      type="button"
      className="dshw-link"
      title={`${t('session.open')}: ${session}`}
      onClick={() => open(session)}
    >
      {title || session}
    </button>
  )
}
