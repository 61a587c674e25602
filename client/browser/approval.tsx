// The screenshot in the host's own approval card.
import type { ComponentType, ReactElement } from 'react'
import type { Context, SessionStatus, SlotProps } from '../host.js'
import { NAMESPACE } from '../locale/index.js'
import { usePolling } from '../use-polling.js'
import { Screenshot } from './screenshot.js'
import { APPROVAL_TOOLS } from './tool-row.js'

const SLOT = 'conversation.approval.detail'

interface Props extends SlotProps {
  sessionId: string
  callId: string
}

const isBrowserApproval = (status: SessionStatus | undefined): boolean =>
  status?.pendingInteraction?.kind === 'approval' && APPROVAL_TOOLS.includes(status.pendingInteraction.toolName ?? '')

function ApprovalScreenshots({ sessionId, callId, t }: Props): ReactElement {
  const { response: screenshot, failure } = usePolling({ type: 'approval', session: sessionId, call: callId }, Boolean)
  if (!screenshot?.name) {
    const cause = screenshot?.capture === 'blank' || screenshot?.capture === 'failed' ? screenshot.capture : 'missing'
    return (
      <p className="dshw dshw-dim">{screenshot === undefined && !failure ? t('loading') : t(`screenshot.${cause}`)}</p>
    )
  }
  return (
    <div className="dshw dshw-frames">
      <Screenshot screenshot={screenshot} caption={t('screenshot.now')} t={t} />
      {screenshot.targets.length > 0 && (
        <Screenshot screenshot={screenshot} caption={t('screenshot.target')} isCloseUp t={t} />
      )}
    </div>
  )
}

/** All tools share one component in this slot, so this one is registered only while a browser approval is pending. */
export function showApprovalScreenshots(ctx: Context): () => void {
  // The visible conversation may have another tool's approval, while a browser approval is pending in another.
  function Detail(props: Props): ReactElement | null {
    if (props.useSessionStatus((all) => isBrowserApproval(all.get(props.sessionId))))
      return <ApprovalScreenshots key={props.callId} {...props} />
    return DefaultDetail ? <DefaultDetail {...props} /> : null
  }

  let DefaultDetail: ComponentType<Props> | undefined
  let unregister: (() => void) | undefined
  function updateRegistration(): void {
    const isPending = [...ctx.uiSession.sessionStatus.getSnapshot().values()].some(isBrowserApproval)
    if (isPending && !unregister) {
      DefaultDetail = ctx.slots.entries<Props>(SLOT)[0]?.component
      unregister = ctx.slots.register({ name: SLOT, priority: -1, locale: NAMESPACE }, Detail)
    } else if (!isPending) {
      unregister?.()
      unregister = undefined
    }
  }
  updateRegistration()
  const unsubscribe = ctx.uiSession.sessionStatus.subscribe(updateRegistration)
  return () => {
    unsubscribe()
    unregister?.()
  }
}
