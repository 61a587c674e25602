// The host's approval service.

import type { Approvals } from '#generated'
import { type Context, getAgent } from '../host/types.js'
import { getExecution, runAsCaller } from './tools.js'

export function createApprovalsAdapter(root: Context): Approvals {
  return {
    getPermission(id) {
      const { session } = getAgent(root, id)
      const sandbox = root.get('sandboxPolicy')?.resolve({ session }).mode ?? null
      return { sandbox, approval: root.get('approval')?.effectivePolicy(session) ?? null }
    },
    requestApproval(call, prompt, timeoutMs) {
      const { agent, name, callId, signal: callSignal } = getExecution(call)
      const signal = timeoutMs === null ? callSignal : AbortSignal.any([callSignal, AbortSignal.timeout(timeoutMs)])
      const request = { agent, toolName: name, callId, reason: prompt.en, displayReason: prompt, signal }
      return runAsCaller(root, call, () => root.get('approval')?.request(request) ?? 'unavailable')
    },
  }
}
