// A screenshot with its targets outlined. Its size is fixed whether or not the image loads.
import { type ReactElement, useState } from 'react'
import type { Rectangle, ScreenshotView } from '#generated'
import { getScreenshotUrl } from '../api.js'
import type { Translate } from '../locale/index.js'

const OUTLINE_GAP = 4
/** The narrowest part of a page that a close-up shows. */
const MIN_CLOSE_UP_WIDTH = 360

interface Props {
  screenshot: ScreenshotView
  caption: string
  /** Shows only the surroundings of the targets. */
  isCloseUp?: boolean
  t: Translate
}

function getCloseUpRectangle({ targets, width: pageWidth, height: pageHeight }: ScreenshotView): Rectangle {
  const [left, top] = [Math.min(...targets.map(({ x }) => x)), Math.min(...targets.map(({ y }) => y))]
  const right = Math.max(...targets.map(({ x, width }) => x + width))
  const bottom = Math.max(...targets.map(({ y, height }) => y + height))
  const ratio = pageWidth / pageHeight
  const width = Math.min(Math.max(MIN_CLOSE_UP_WIDTH, (right - left) * 1.2, (bottom - top) * 1.2 * ratio), pageWidth)
  const height = width / ratio
  const clamp = (start: number, max: number) => Math.min(Math.max(start, 0), max)
  const x = clamp((left + right - width) / 2, pageWidth - width)
  return { x, y: clamp((top + bottom - height) / 2, pageHeight - height), width, height }
}

export function Screenshot({ screenshot, caption, isCloseUp, t }: Props): ReactElement {
  const [missingName, setMissingName] = useState<string>()
  const { name, capture, width, height, targets } = screenshot
  const view = isCloseUp ? getCloseUpRectangle(screenshot) : { x: 0, y: 0, width, height }
  return (
    <figure>
      <div style={{ aspectRatio: `${width} / ${height}` }}>
        {name && name !== missingName ? (
          <a href={getScreenshotUrl(name)} target="_blank" rel="noreferrer" title={t('screenshot.enlarge')}>
            <svg viewBox={`${view.x} ${view.y} ${view.width} ${view.height}`} role="img" aria-label={caption}>
              <image href={getScreenshotUrl(name)} width={width} height={height} onError={() => setMissingName(name)} />
              {targets.map((target) => (
                <rect
                  key={JSON.stringify(target)}
                  x={target.x - OUTLINE_GAP}
                  y={target.y - OUTLINE_GAP}
                  width={target.width + OUTLINE_GAP * 2}
                  height={target.height + OUTLINE_GAP * 2}
                  rx={OUTLINE_GAP}
                />
              ))}
            </svg>
          </a>
        ) : (
          t(capture === 'blank' || capture === 'failed' ? `screenshot.${capture}` : 'screenshot.missing')
        )}
      </div>
      <figcaption>{caption}</figcaption>
    </figure>
  )
}
