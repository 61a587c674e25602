// The row of a navigation or an action: the request, and the page before and after.
import type { ReactElement } from 'react'
import type { ActionView, ScreenshotView } from '#generated'
import { Tag } from '../components/tag.js'
import type { SlotProps } from '../host.js'
import type { Translate } from '../locale/index.js'
import { Screenshot } from './screenshot.js'

export const APPROVAL_TOOLS = ['browser_navigate', 'browser_act']

const VERBS = ['navigate', 'click', 'fill', 'submit', 'select', 'press', 'hover', 'scroll'] as const

/** The log may be an older plugin's, so any of this can be missing or of another shape. */
interface Block {
  argsRaw?: string
  call?: { argsRaw?: string }
  content?: { text?: string }[]
  isError?: boolean
  meta?: Partial<ActionView>
}

interface Props extends SlotProps {
  toolName: string
  phase: 'preparing' | 'start' | 'result'
  block?: Block
}

const isScreenshot = (screenshot: ScreenshotView | null | undefined): screenshot is ScreenshotView =>
  Array.isArray(screenshot?.targets)

/** A fill's value is omitted: it may be a password. */
function formatRequest(toolName: string, block: Block | undefined, t: Translate): string {
  let args: Record<string, unknown> = {}
  try {
    args = { ...JSON.parse(block?.argsRaw ?? block?.call?.argsRaw ?? '{}') }
  } catch {
    // The arguments are incomplete or invalid.
  }
  const verb = VERBS.find((verb) => verb === (toolName === 'browser_navigate' ? 'navigate' : args.action))
  const subject = [block?.meta?.subject, args.url, args.selector, args.ref].find((part) => typeof part === 'string')
  return `${verb ? t(`verb.${verb}`) : ''} ${subject ?? ''}`
}

function Status({ phase, block, t }: Props): ReactElement | null {
  const { decision, performed } = block?.meta ?? {}
  if (phase !== 'result') return <Tag tone="plain">{t('action.running')}</Tag>
  if (block?.isError) return <Tag tone="bad">{t('action.error')}</Tag>
  if (decision === 'rejected' || decision === 'cancelled' || decision === 'unavailable') {
    return <Tag tone="warn">{t(`decision.${decision}`)}</Tag>
  }
  if (typeof performed !== 'string') return null
  return <Tag tone={performed === 'yes' ? 'good' : 'warn'}>{t(`performed.${performed}`)}</Tag>
}

export function ToolRow(props: Props): ReactElement {
  const { toolName, block, t } = props
  const { before, after } = block?.meta ?? {}
  const result = Array.isArray(block?.content) ? block.content.map((part) => part?.text ?? '').join('') : ''
  return (
    <div className="dshw dshw-row" data-tool={toolName}>
      <details>
        <summary>
          <span>{t('browser')}</span>
          <span className="dshw-dim">{formatRequest(toolName, block, t)}</span>
          <Status {...props} />
        </summary>
        {result && <pre title={t('action.result')}>{result}</pre>}
      </details>
      {isScreenshot(before) && (
        <div className="dshw-frames">
          <Screenshot screenshot={before} caption={t('screenshot.before')} t={t} />
          {isScreenshot(after) && <Screenshot screenshot={after} caption={t('screenshot.after')} t={t} />}
        </div>
      )}
    </div>
  )
}
