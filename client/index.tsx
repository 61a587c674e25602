// The web UI half: a settings section, and screenshots in the browser's approvals and rows.
import { showApprovalScreenshots } from './browser/approval.js'
import { APPROVAL_TOOLS, ToolRow } from './browser/tool-row.js'
import type { Context, SlotProps } from './host.js'
import { dictionaries, NAMESPACE } from './locale/index.js'
import { Section } from './settings/section.js'
import styles from './styles.css'

export const inject = ['slots', 'locale']

/** A throw from `apply` would crash the host's UI. */
function catchErrors(register: () => (() => void) | undefined): () => void {
  try {
    return register() ?? (() => {})
  } catch (error) {
    console.error('dsh-watch:', error)
    return () => {}
  }
}

function addStyles(): () => void {
  const element = Object.assign(document.createElement('style'), { textContent: styles })
  document.head.append(element)
  return () => element.remove()
}

/** Reading a service that was not injected throws. */
function canReadSessionStatus(scope: Context): boolean {
  try {
    return scope.uiSession.sessionStatus !== undefined
  } catch {
    return false
  }
}

export function apply(ctx: Context): void {
  const registerSlot = (scope: Context, slot: string, register: () => () => void): void =>
    scope.slots.inject(slot, () => catchErrors(register))

  catchErrors(() => {
    ctx.effect(addStyles)
    ctx.effect(() => ctx.locale.register(NAMESPACE, dictionaries))
    const t = ctx.locale.bind(NAMESPACE)
    const open = (session: string): void => ctx.get('uiWorkspace')?.openSession(session)
    const section = { name: 'settings.section', id: 'dsh-watch', order: 60, label: () => t('title'), locale: NAMESPACE }
    registerSlot(ctx, section.name, () =>
      ctx.slots.register(section, (props: SlotProps & { close(): void }) => <Section {...props} open={open} />),
    )
    for (const key of APPROVAL_TOOLS) {
      const row = { name: 'tool.call.toolview', key, locale: NAMESPACE }
      registerSlot(ctx, row.name, () => ctx.slots.register(row, ToolRow))
    }
    const registerApproval = (scope: Context): void =>
      registerSlot(scope, 'conversation.approval.detail', () => showApprovalScreenshots(scope))
    // `sessionStatus` is either a property of `uiSession` or a service of its own, so exactly one of these registers.
    ctx.inject(['uiSession'], (scope) => {
      if (canReadSessionStatus(scope)) registerApproval(scope)
    })
    ctx.inject(['uiSession', 'uiSession.sessionStatus'], registerApproval)
    return undefined
  })
}
