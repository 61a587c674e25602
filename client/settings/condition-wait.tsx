// A `wait_for` call, with the state and the last observation of each condition.
import type { ReactElement } from 'react'
import type { ConditionView, WaitProgressView, WatchView } from '#generated'
import { sendRequest } from '../api.js'
import { ActionButton } from '../components/buttons.js'
import { ConversationLink, Deadline, Field, RelativeTime } from '../components/fields.js'
import { Tag, type Tone } from '../components/tag.js'
import { useScope } from './context.js'
import { StatusNote, StatusTag } from './watch-status.js'

const TONES: Record<ConditionView['state'], Tone> = { pending: 'plain', met: 'good', failed: 'bad', impossible: 'warn' }

interface Props {
  watch: WatchView
  wait: WaitProgressView
  refresh(): void
}

export function ConditionWait({ watch, wait, refresh }: Props): ReactElement {
  const { t } = useScope()
  return (
    <article aria-label={watch.label}>
      <header>
        <strong>{t(wait.conditions.length === 1 ? 'wait.mode.one' : `wait.mode.${wait.mode}`)}</strong>
        {watch.state !== 'listening' && <StatusTag watch={watch} />}
        <span className="dshw-grow" />
        <RelativeTime time={wait.createdAt} />
      </header>
      <StatusNote watch={watch} />
      <dl>
        {wait.conditions.map((condition, index) => (
          <Condition key={index} condition={condition} />
        ))}
        {wait.note && <Field name={t('wait.for')}>{wait.note}</Field>}
        <Deadline time={watch.deadline} />
        <Field name={t('wait.conversation')}>
          <ConversationLink session={watch.session} />
        </Field>
        <Field name={t('wait.id')}>
          <code>{watch.job ?? watch.key}</code>
        </Field>
      </dl>
      {!watch.isElsewhere && watch.state !== 'ended' && (
        <div className="dshw-actions">
          <ActionButton
            label={t('wait.cancel')}
            confirmation={{ message: t('wait.cancelConditions'), label: t('wait.cancelConfirmed') }}
            onAction={() => sendRequest({ type: 'stopWatch', key: watch.key }).then(refresh)}
          />
        </div>
      )}
    </article>
  )
}

function Condition({ condition }: { condition: ConditionView }): ReactElement {
  const { t } = useScope()
  const { description, state, summary, output } = condition
  return (
    <Field name={<Tag tone={TONES[state]}>{t(`condition.${state}`)}</Tag>}>
      <code>{description}</code>
      {(summary || state === 'pending') && <p className="dshw-dim">{summary || t('condition.notObserved')}</p>}
      {output && <pre>{output}</pre>}
    </Field>
  )
}
