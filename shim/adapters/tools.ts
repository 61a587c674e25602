// The tool pipeline, in both directions.
import { randomUUID } from 'node:crypto'
import type { CallHandle, Tools } from '#generated'
import { executeToolCall, findTool } from '../host/tool-pipeline.js'
import { type Context, type Execution, getAgent, isRoot } from '../host/types.js'
import type { Channel } from '../rpc/channel.js'

const executions = new Map<CallHandle, Execution>()
const endListeners = new Map<CallHandle, () => void>()
let nextHandle = 0

export function getExecution(call: CallHandle): Execution {
  const exec = executions.get(call)
  if (!exec) throw new Error('the tool call has ended')
  return exec
}

export async function callTool(root: Context, engine: Channel, args: unknown, exec: Execution): Promise<unknown> {
  const handle = nextHandle++
  executions.set(handle, exec)
  try {
    const session = exec.agent?.id ?? null
    return await engine.sendRequest({
      type: 'tool',
      tool: exec.name,
      handle,
      id: exec.callId,
      session,
      root: isRoot(root, exec.agent),
      arguments: args,
    })
  } finally {
    executions.delete(handle)
    endListeners.get(handle)?.()
  }
}

/** Runs `operation` with the call's agent as the initiator, as the host runs a tool's body. */
export function runAsCaller<T>(root: Context, call: CallHandle, operation: (exec: Execution) => T): T {
  const exec = getExecution(call)
  return exec.agent ? root.agents.withInitiator(exec.agent, () => operation(exec)) : operation(exec)
}

export function createToolsAdapter(root: Context): Tools {
  /** Acts as the parent call, because the ptc preset rejects a call that has no parent. */
  const createParentCall = () => ({
    signal: new AbortController().signal,
    token: Symbol('dsh-watch'),
    rootCallId: undefined,
  })
  return {
    findFirstTool(session, names) {
      const agent = getAgent(root, session)
      const tool = names.map((name) => findTool(root, name, agent)).find(Boolean)
      return tool ? { name: tool.name, parameters: Object.keys(tool.parameters.properties ?? {}) } : null
    },
    async checkToolCall(session, call, name, args) {
      const agent = getAgent(root, session)
      const { signal, token, rootCallId } = call === null ? createParentCall() : getExecution(call)
      const callId = randomUUID()
      let isAllowed = false
      // A call that reaches this listener has passed every guard and hook. It ends here, before the tool runs.
      const stopIntercepting = root.on(
        'tools/execute',
        (exec, next) => {
          if (exec.callId !== callId) return next()
          isAllowed = true
          return { isError: true, error: { message: 'not run' }, content: [] }
        },
        { prepend: true },
      )
      try {
        await executeToolCall(root, { name, callId, rootCallId, arguments: args, agent, signal, parent: token })
      } catch (error) {
        if (!isAllowed) throw error
      } finally {
        stopIntercepting()
      }
    },
    executeTool(session, callId, name, args) {
      const { signal, token } = createParentCall()
      return executeToolCall(root, {
        name,
        callId,
        arguments: args,
        agent: getAgent(root, session),
        signal,
        parent: token,
      })
    },
    concludeTurn(call) {
      getExecution(call).signal.throwIfAborted()
      getExecution(call).concludeTurn()
    },
    async waitForCancellation(call) {
      const { signal } = getExecution(call)
      const { promise, resolve } = Promise.withResolvers<void>()
      const onEnd = (): void => resolve()
      endListeners.set(call, onEnd)
      signal.addEventListener('abort', onEnd)
      if (!signal.aborted) await promise
      signal.removeEventListener('abort', onEnd)
      endListeners.delete(call)
    },
    getShellEnvironment: (call) => runAsCaller(root, call, (exec) => root.shellEnv.collect(exec)),
  }
}
