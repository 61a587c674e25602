// A watch's last hour, a bar for each minute: lines read, and in front of them lines matched.
import type { ReactElement } from 'react'
import type { WatchStats } from '#generated'
import { formatCount } from '../format.js'
import { useScope } from './context.js'

const [MINUTES, MINUTE_MS, STEP, HEIGHT] = [60, 60_000, 2, 20]

export function ActivityChart({ activity }: { activity: WatchStats }): ReactElement {
  const { t } = useScope()
  const first = Math.floor(Date.now() / MINUTE_MS) - MINUTES + 1
  const bars = activity.minutes
    .map(([start, lines, matches]) => ({
      start,
      slot: Math.min(start / MINUTE_MS - first, MINUTES - 1),
      lines,
      matches,
    }))
    .filter(({ slot }) => slot >= 0)
  const max = Math.max(1, ...bars.flatMap(({ lines, matches }) => [lines, matches]))
  const total = (kind: 'lines' | 'matches') => formatCount(bars.reduce((sum, bar) => sum + bar[kind], 0))
  const label = t('watch.chart', { lines: total('lines'), matches: total('matches') })
  // On a log scale, one match shows beside a million lines.
  const path = (kind: 'lines' | 'matches') =>
    bars
      .filter((bar) => bar[kind] > 0)
      .map(
        (bar) => `M${bar.slot * STEP + 1} ${HEIGHT}v${-3 - ((HEIGHT - 3) * Math.log1p(bar[kind])) / Math.log1p(max)}`,
      )
      .join('')
  return (
    <svg className="dshw-plot" width={MINUTES * STEP} height={HEIGHT} role="img">
      <title>{label}</title>
      <path d={path('lines')} />
      <path d={path('matches')} />
    </svg>
  )
}
