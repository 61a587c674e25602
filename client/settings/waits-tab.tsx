// The conditions and events that agents are waiting for.
import type { ReactElement } from 'react'
import type { WaitView } from '#generated'
import { sendRequest } from '../api.js'
import { ActionButton, CopyButton } from '../components/buttons.js'
import { ConversationLink, Deadline, Field, RelativeTime } from '../components/fields.js'
import { EmptyState, PollingResult } from '../components/load-state.js'
import { Pager, usePaging } from '../components/pager.js'
import { Tag } from '../components/tag.js'
import { formatCount } from '../format.js'
import { usePolling } from '../use-polling.js'
import { ConditionWait } from './condition-wait.js'
import { useScope } from './context.js'

export function WaitsTab(): ReactElement {
  const { t } = useScope()
  const paging = usePaging()
  const polling = usePolling({ type: 'waits', before: paging.before })
  return (
    <PollingResult polling={polling}>
      {({ conditionWaits, waits, total, next }) => (
        <>
          {total + conditionWaits.length === 0 && <EmptyState title={t('waits.empty')}>{t('waits.hint')}</EmptyState>}
          {conditionWaits.map(
            (watch) =>
              watch.wait && <ConditionWait key={watch.key} watch={watch} wait={watch.wait} refresh={polling.refresh} />,
          )}
          {total > waits.length && <p className="dshw-dim">{t('waits.total', { total: formatCount(total) })}</p>}
          {waits.map((wait) => (
            <Wait key={wait.seq} wait={wait} refresh={polling.refresh} />
          ))}
          <Pager paging={paging} next={next} />
        </>
      )}
    </PollingResult>
  )
}

function Wait({ wait, refresh }: { wait: WaitView; refresh(): void }): ReactElement {
  const { t } = useScope()
  return (
    <article aria-label={wait.id}>
      <header>
        <strong>{wait.expectedEvent}</strong>
        {wait.isDeclared && <Tag tone="plain">{t('wait.declared')}</Tag>}
        {wait.repeats && <Tag tone="plain">{t('wait.repeats')}</Tag>}
        {wait.isExclusive && <Tag tone="plain">{t('wait.exclusive')}</Tag>}
        <span className="dshw-grow" />
        <RelativeTime time={wait.createdAt} />
      </header>
      {wait.isSessionArchived && <p className="dshw-dim">{t('delay.archived')}</p>}
      <dl>
        {wait.summary && <Field name={t('wait.for')}>{wait.summary}</Field>}
        {wait.conditions && (
          <Field name={t('wait.match')}>
            <code>{wait.conditions}</code>
          </Field>
        )}
        <Deadline time={wait.deadline} />
        {wait.queued > 0 && <Field name={t('wait.queued')}>{formatCount(wait.queued)}</Field>}
        <Field name={t('wait.conversation')}>
          {wait.isUnassigned ? t('wait.unassigned') : <ConversationLink session={wait.session} />}
        </Field>
        <Field name={t('wait.id')}>
          <code>{wait.id}</code>
        </Field>
      </dl>
      <div className="dshw-actions">
        {wait.callbackUrl && <CopyButton label={t('wait.copy')} text={wait.callbackUrl} />}
        {!wait.isDeclared && (
          <ActionButton
            label={t('wait.cancel')}
            confirmation={{
              message: t(wait.queued > 0 ? 'wait.cancelQueued' : 'wait.cancelQuestion', {
                queued: formatCount(wait.queued),
              }),
              label: t('wait.cancelConfirmed'),
            }}
            onAction={() => sendRequest({ type: 'cancelWait', seq: wait.seq }).then(refresh)}
          />
        )}
      </div>
    </article>
  )
}
