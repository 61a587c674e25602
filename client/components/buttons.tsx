// Buttons that run an action and show its result.
import { type ReactElement, useEffect, useRef, useState } from 'react'
import type { ApiError } from '../api.js'
import { useScope } from '../settings/context.js'

const COPIED_LABEL_DURATION_MS = 2000

interface ActionProps {
  label: string
  /** If set, the user confirms first. */
  confirmation?: { message: string; label: string }
  busyLabel?: string
  onAction(): Promise<unknown>
}

export function ActionButton({ label, confirmation, busyLabel = label, onAction }: ActionProps): ReactElement {
  const { t } = useScope()
  const [phase, setPhase] = useState<'ready' | 'confirming' | 'busy'>('ready')
  const [failure, setFailure] = useState<ApiError>()
  const buttonRef = useRef<HTMLButtonElement>(null)
  const confirming = phase === 'confirming' ? confirmation : undefined

  async function runAction(): Promise<void> {
    // The button may be removed with its row, and the focus would then leave the dialog.
    const panel = buttonRef.current?.closest<HTMLElement>('[role=tabpanel]')
    setPhase('busy')
    setFailure(undefined)
    buttonRef.current?.focus()
    await onAction().then(() => panel?.focus({ preventScroll: true }), setFailure)
    setPhase('ready')
  }

  // The first button becomes the cancel button, so that a double click confirms nothing.
  function handleClick(): void {
    if (confirming) setPhase('ready')
    else if (phase === 'ready' && confirmation) setPhase('confirming')
    else if (phase === 'ready') void runAction()
  }

  return (
    <>
      <button type="button" ref={buttonRef} aria-disabled={phase === 'busy'} onClick={handleClick}>
        {confirming ? t('back') : phase === 'busy' ? busyLabel : label}
      </button>
      {confirming && (
        <div role="alert" className="dshw-banner dshw-warn dshw-question">
          <span>{confirming.message}</span>
          <button type="button" className="dshw-danger" onClick={() => void runAction()}>
            {confirming.label}
          </button>
        </div>
      )}
      {failure && (
        <p role="alert" className="dshw-banner dshw-bad">
          {t('failure.action', { cause: failure.message || t('failure.noAnswer') })}
        </p>
      )}
    </>
  )
}

export function CopyButton({ label, text }: { label: string; text: string }): ReactElement {
  const { t } = useScope()
  const [outcome, setOutcome] = useState<'copied' | 'failed'>()
  useEffect(() => {
    if (outcome !== 'copied') return
    const timer = setTimeout(() => setOutcome(undefined), COPIED_LABEL_DURATION_MS)
    return () => clearTimeout(timer)
  }, [outcome])

  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text)
      setOutcome('copied')
    } catch {
      // A page that another machine serves over http has no clipboard.
      setOutcome('failed')
    }
  }

  return (
    <>
      <button type="button" aria-live="polite" onClick={() => void copy()}>
        {outcome === 'copied' ? t('copied') : label}
      </button>
      {outcome === 'failed' && (
        <input readOnly value={text} aria-label={t('copy.manually')} onFocus={({ target }) => target.select()} />
      )}
    </>
  )
}
