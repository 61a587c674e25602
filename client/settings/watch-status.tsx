// Whether a watch or a `wait_for` call is running, and why not.
import type { ReactElement } from 'react'
import type { WatchStatus, WatchView } from '#generated'
import { Tag, type Tone } from '../components/tag.js'
import { useScope } from './context.js'

const TONES: Record<WatchStatus, Tone> = {
  listening: 'good',
  awaitingEnd: 'good',
  awaitingExit: 'plain',
  paused: 'warn',
  ended: 'plain',
  dormant: 'warn',
}

export function StatusTag({ watch: { state } }: { watch: WatchView }): ReactElement {
  const { t } = useScope()
  return <Tag tone={TONES[state]}>{t(`watch.${state}`)}</Tag>
}

export function StatusNote({ watch }: { watch: WatchView }): ReactElement | null {
  const { t } = useScope()
  const location = watch.isElsewhere ? t('watch.elsewhere') : watch.state === 'dormant' && t('watch.dormant.why')
  const note = watch.pauseReason || location
  return note ? <p className="dshw-dim">{note}</p> : null
}
