// One event: its outcome and the reason, and its payload.
import { type ReactElement, useEffect, useState } from 'react'
import type { DeliveryStatus, EventState, EventView, Mismatch } from '#generated'
import { sendRequest } from '../api.js'
import { ActionButton } from '../components/buttons.js'
import { ConversationLink, RelativeTime } from '../components/fields.js'
import { PollingResult } from '../components/load-state.js'
import { Tag, type Tone } from '../components/tag.js'
import { formatAbsoluteTime, formatCount } from '../format.js'
import type { Translate } from '../locale/index.js'
import { usePolling } from '../use-polling.js'
import { useScope } from './context.js'

const TONES: Partial<Record<EventState, Tone>> = {
  delivered: 'good',
  held: 'warn',
  failed: 'bad',
  conflict: 'warn',
  escalated: 'warn',
}

interface Props {
  event: EventView
  refresh(): void
}

/** `pinList` stops new events from shifting the list, and returns the function that unpins it. */
export function EventRow({ event, refresh, pinList }: Props & { pinList(): () => void }): ReactElement {
  const { t } = useScope()
  const [isOpen, setOpen] = useState(false)
  // Pins the list as it was when the row opened.
  useEffect(() => (isOpen ? pinList() : undefined), [isOpen])
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <span className="dshw-grow">
          <code>{event.type}</code> <span className="dshw-dim">{event.source}</span>
        </span>
        <RelativeTime time={event.receivedAt} />
        <Tag tone={TONES[event.state] ?? 'plain'}>{t(`event.${event.state}`)}</Tag>
      </summary>
      {isOpen && <EventDetails event={event} refresh={refresh} />}
    </details>
  )
}

function EventDetails({ event, refresh }: Props): ReactElement {
  const { t } = useScope()
  const { seq, state, deliveries } = event
  const polling = usePolling({ type: 'event', seq }, () => true)
  const mismatches = state === 'unmatched' ? (polling.response?.mismatches ?? []) : []
  return (
    <>
      {event.summary && <p>{event.summary}</p>}
      {(state === 'conflict' || state === 'unmatched') && <p>{t(`why.${state}`)}</p>}
      {(state === 'dismissed' || state === 'escalated') && <p>{t('why.router')}</p>}
      {event.note && <p>{event.note}</p>}
      {deliveries.map((delivery) => (
        <div key={delivery.seq} className="dshw-actions">
          <p className="dshw-grow">
            <ConversationLink session={delivery.session} />{' '}
            {[describeDelivery(delivery, t), ...delivery.evidence].join(' ')}
          </p>
          {delivery.state === 'failed' && !delivery.isConflict && (
            <ActionButton
              label={t('delivery.retry')}
              onAction={() => sendRequest({ type: 'retry', seq: delivery.seq }).then(refresh)}
            />
          )}
        </div>
      ))}
      {mismatches.map((mismatch) => (
        <p key={JSON.stringify(mismatch)}>
          <ConversationLink session={mismatch.session} /> {describeMismatch(mismatch, t)}
        </p>
      ))}
      <PollingResult polling={polling}>
        {(detail) =>
          detail === null ? (
            <p>{t('event.pruned')}</p>
          ) : (
            <>
              <pre title={t('event.payload')}>{detail.payload}</pre>
              {detail.isTruncated && (
                <p className="dshw-dim">{t('event.truncated', { bytes: formatCount(detail.bytes) })}</p>
              )}
            </>
          )
        }
      </PollingResult>
      <p className="dshw-dim">
        {[formatAbsoluteTime(event.receivedAt), event.id, event.sourceEventId].filter(Boolean).join(' · ')}
      </p>
    </>
  )
}

function describeDelivery({ state, isConflict, waitIds, failure }: DeliveryStatus, t: Translate): string {
  const cause = t(failure ? `outcome.${failure}` : 'delivery.closed').toLowerCase()
  return t(isConflict ? 'delivery.conflict' : `delivery.${state}`, { waits: waitIds.join(', '), cause })
}

function describeMismatch({ waitId: wait, cause }: Mismatch, t: Translate): string {
  switch (cause.type) {
    case 'ended':
      return t(`mismatch.${cause.state}`, { wait })
    case 'late':
      return t('mismatch.late', { wait })
    case 'otherType':
      return t('mismatch.otherType', { wait, expected: cause.expected })
    case 'differs': {
      const values = { wait, path: cause.path, expected: cause.expected.join(' | '), found: cause.found.join(', ') }
      return t(cause.found.length > 0 ? 'mismatch.differs' : 'mismatch.absent', values)
    }
  }
}
