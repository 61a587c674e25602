// What keeps events from arriving: unusable secrets, the state of each pull source, and refused requests.
import type { ReactElement } from 'react'
import type { PullProblem, PullStatus, RejectionCount, SourceReport } from '#generated'
import { RelativeTime } from '../components/fields.js'
import { Tag, type Tone } from '../components/tag.js'
import { formatCount } from '../format.js'
import { useScope } from './context.js'

/** The sources of the requests that name no configured source. */
const ROUTES = ['(bearer)', '(callback)', '(unknown)'] as const

export function SourceStatus({ report }: { report: SourceReport }): ReactElement {
  const { t } = useScope()
  const { sourceErrors, pullSources, rejections } = report
  return (
    <>
      {Object.entries(sourceErrors).map(([source, message]) => (
        <p key={source} className="dshw-banner dshw-bad">
          {t('source.error', { source })} {message}
        </p>
      ))}
      {pullSources.length > 0 && (
        <section aria-label={t('pull.title')}>
          <h3>{t('pull.title')}</h3>
          {pullSources.map((status) => (
            <PullSource key={status.source} status={status} />
          ))}
        </section>
      )}
      {rejections.length > 0 && (
        <section aria-label={t('rejections')}>
          <h3>{t('rejections')}</h3>
          <section className="dshw-scroll">
            {rejections.map((rejection) => (
              <Rejection key={`${rejection.source} ${rejection.cause}`} rejection={rejection} />
            ))}
          </section>
        </section>
      )}
    </>
  )
}

function PullSource({ status }: { status: PullStatus }): ReactElement {
  const { t } = useScope()
  const { source, url, syncedThrough, failure, loss } = status
  return (
    <article aria-label={source}>
      <header>
        <strong>{source}</strong>
        <span className="dshw-grow" />
        <span className="dshw-dim">{t(syncedThrough === null ? 'pull.never' : 'pull.synced')}</span>
        {syncedThrough !== null && <RelativeTime time={syncedThrough} />}
      </header>
      <p className="dshw-dim">{url}</p>
      {failure && <Problem label={t('pull.failure')} tone="bad" problem={failure} />}
      {loss && <Problem label={t('pull.loss')} tone="warn" problem={loss} />}
    </article>
  )
}

const Problem = ({ label, tone, problem }: { label: string; tone: Tone; problem: PullProblem }): ReactElement => (
  <p className={`dshw-banner dshw-${tone}`}>
    {label} (<RelativeTime time={problem.since} />
    ): {problem.message} {problem.fix}
  </p>
)

function Rejection({ rejection }: { rejection: RejectionCount }): ReactElement {
  const { t } = useScope()
  const { source, cause, count, lastAt, message } = rejection
  const route = ROUTES.find((name) => name === source)
  const name = route ? t(`route.${route}`) : source
  return (
    <article aria-label={name}>
      <header>
        <strong>{name}</strong>
        <Tag tone="warn">{`${t(`rejection.${cause}`)} × ${formatCount(count)}`}</Tag>
        <span className="dshw-grow" />
        <RelativeTime time={lastAt} />
      </header>
      <p>{t(`fix.${cause}`)}</p>
      <p className="dshw-dim">{message}</p>
    </article>
  )
}
