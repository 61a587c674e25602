// What each agent listens to, and why it has or has not been woken.
import { type ReactElement, useState } from 'react'
import type { CreditView, MessageView, WatchView } from '#generated'
import { sendRequest } from '../api.js'
import { ActionButton } from '../components/buttons.js'
import { ConversationLink, Field, RelativeTime } from '../components/fields.js'
import { EmptyState, ErrorBanner, PollingResult } from '../components/load-state.js'
import { Tag } from '../components/tag.js'
import { formatCount, formatRelativeTime } from '../format.js'
import { usePolling } from '../use-polling.js'
import { ActivityChart } from './activity-chart.js'
import { useScope } from './context.js'
import { StatusNote, StatusTag } from './watch-status.js'

const SESSIONS_PER_PAGE = 10

export function WatchesTab(): ReactElement {
  const { t } = useScope()
  const polling = usePolling({ type: 'watches' })
  const [limit, setLimit] = useState(SESSIONS_PER_PAGE)
  return (
    <PollingResult polling={polling}>
      {({ watches, credits, messages, problem }) => {
        const delayed = credits.filter(({ delayReason }) => delayReason !== null && delayReason !== 'busy')
        const sessions = [...new Set([...watches, ...delayed].map(({ session }) => session))]
        return (
          <>
            {problem && <ErrorBanner cause={problem} />}
            {sessions.length === 0 && <EmptyState title={t('watches.empty')}>{t('watches.hint')}</EmptyState>}
            {sessions.slice(0, limit).map((id) => (
              <section key={id}>
                <Heading session={id} credits={credits.find(({ session }) => session === id)} />
                {watches
                  .filter(({ session }) => session === id)
                  .map((watch) => (
                    <Watch key={watch.key} watch={watch} refresh={polling.refresh} />
                  ))}
              </section>
            ))}
            {sessions.length > limit && (
              <button type="button" onClick={() => setLimit(limit + SESSIONS_PER_PAGE)}>
                {t('more')}
              </button>
            )}
            {messages.length > 0 && <Messages messages={messages} credits={credits} />}
          </>
        )
      }}
    </PollingResult>
  )
}

function Heading({ session, credits }: { session: string; credits?: CreditView }): ReactElement {
  const { t } = useScope()
  return (
    <>
      <header>
        <h3 className="dshw-grow">
          <ConversationLink session={session} />
        </h3>
        {credits && (
          <span className="dshw-dim">
            {t('credits', { credits: formatCount(credits.credits), max: formatCount(credits.maxCredits) })}
          </span>
        )}
      </header>
      {credits?.delayReason && (
        <p className="dshw-banner dshw-warn">
          {t(`delay.${credits.delayReason}`)}{' '}
          {credits.delayedUntil && t('delay.until', { when: formatRelativeTime(credits.delayedUntil) })}
        </p>
      )}
    </>
  )
}

function Watch({ watch, refresh }: { watch: WatchView; refresh(): void }): ReactElement {
  const { t } = useScope()
  const { key, state, activity, pattern } = watch
  const warnings = [watch.ownsProcess && t('watch.stopCommand'), watch.isAutoArmed && t('watch.stopAutoArmed')]
  const question = warnings.filter(Boolean).join(' ')
  return (
    <article aria-label={watch.label}>
      <header>
        <strong title={watch.job ?? undefined}>{watch.label}</strong>
        <StatusTag watch={watch} />
        <span className="dshw-grow" />
        <ActivityChart activity={activity} />
        {!watch.isElsewhere && state !== 'ended' && (
          <ActionButton
            label={t('watch.stop')}
            confirmation={question ? { message: question, label: t('watch.stopConfirmed') } : undefined}
            onAction={() => sendRequest({ type: 'stopWatch', key }).then(refresh)}
          />
        )}
      </header>
      <StatusNote watch={watch} />
      <dl>
        <Field name={t(`source.${watch.source}`)}>
          {watch.subject ? <code>{watch.subject}</code> : t('watch.pageErrors')}
        </Field>
        {(pattern || state === 'listening') && (
          <Field name={t('watch.pattern')}>{pattern ? <code>{pattern}</code> : t('watch.everyLine')}</Field>
        )}
        {(['exclude', 'until', 'ready'] as const)
          .filter((name) => watch[name])
          .map((name) => (
            <Field key={name} name={t(`watch.${name}`)}>
              <code>{watch[name]}</code>
            </Field>
          ))}
        {watch.deadline && (
          <Field name={t('wait.deadline')}>
            <RelativeTime time={watch.deadline} />
          </Field>
        )}
        <Field name={t('watch.lines')}>
          {t('watch.counts', { lines: formatCount(activity.lines), matches: formatCount(activity.matches) })}
          {watch.held > 0 && t('watch.held', { held: formatCount(watch.held) })}
        </Field>
        <Field name={t('watch.lastMatch')}>
          {activity.lastMatch ? (
            <>
              <code>{activity.lastMatch[1]}</code> <RelativeTime time={activity.lastMatch[0]} />
            </>
          ) : (
            t('watch.noMatch')
          )}
        </Field>
      </dl>
    </article>
  )
}

function Messages({ messages, credits }: { messages: MessageView[]; credits: CreditView[] }): ReactElement {
  const { t } = useScope()
  const getPendingState = (id: string) =>
    credits.some(({ session, delayReason }) => session === id && delayReason === 'archived') ? 'held' : 'pending'
  return (
    <section className="dshw-list">
      <h3>{t('messages')}</h3>
      {messages.map(({ id, session, text, createdAt, outcome }) => (
        <details key={id}>
          <summary>
            <code className="dshw-grow">{summarizeMessage(text)}</code>
            <RelativeTime time={createdAt} />
            <Tag tone={outcome === 'delivered' ? 'good' : 'plain'}>
              {t(`outcome.${outcome ?? getPendingState(session)}`)}
            </Tag>
          </summary>
          <ConversationLink session={session} />
          <pre>{text}</pre>
        </details>
      ))}
    </section>
  )
}

/** A notice's first quoted line says more than its header. */
function summarizeMessage(text: string): string {
  const lines = text.split('\n')
  return (
    lines.find((line) => line.startsWith('> '))?.slice(2) ?? lines.slice(0, text.startsWith('[watch') ? 2 : 1).join(' ')
  )
}
