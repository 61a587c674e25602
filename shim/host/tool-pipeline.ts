// Finds and calls one tool, on each shape of the host's tool service.
import { type Agent, type Context, FILTER, type ToolCall, type ToolPipeline, type ToolResult } from './types.js'

interface PipelineModule {
  ToolExecutionPipeline: new (root: Context, source: { get(name: string, agent: Agent): unknown }) => ToolPipeline
}

const AUTO_REVIEW_PLUGIN = 'experimental-auto-review'

let pipelineModule: Promise<PipelineModule | undefined> | undefined

export function findTool({ tools }: Context, name: string, agent: Agent) {
  const tool = tools.get(name, agent)
  if (tool || !tools.get('run_code', agent)) return tool
  // Where `get` omits the tools that `run_code` can call, one of these methods has them.
  return tools.getRegistration?.(name, agent) ?? tools.registered?.(name, agent)
}

export const isAutoReviewed = (root: Context, agent: Agent): boolean =>
  root.get('permissionPresets')?.current(agent.session) === 'auto'

/**
 * Auto review fails any call that is not in the session's log, so this dispatches `callId` to every other hook.
 * Rust makes such a call only on behalf of a `watch` call that was reviewed, or of the user's `autoArm` entry.
 */
function excludeAutoReview(root: Context, callId: string): () => void {
  let isDispatched = false
  return root.on(
    'tools/pre-execute',
    function (exec, next) {
      if (exec.callId !== callId || isDispatched) return next()
      isDispatched = true
      // The host creates this receiver for each call.
      const isInScope = this[FILTER]
      this[FILTER] = (ctx) => ctx.fiber.name !== AUTO_REVIEW_PLUGIN && isInScope.call(this, ctx)
      return root.waterfall(this, 'tools/pre-execute', exec, async () => ({ kind: 'allow' }))
    },
    { prepend: true },
  )
}

/** Where `tools.checkGuards` exists, `tools.execute` takes a batch, whose calls cannot have a parent. */
async function createExecutor(root: Context): Promise<(call: ToolCall) => Promise<ToolResult | undefined>> {
  if (!root.tools.checkGuards) return (call) => root.tools.execute(call)
  pipelineModule ??= root.loader.import<PipelineModule>('@deepseek-ai/dsh-tools/pipeline').catch(() => undefined)
  const module = await pipelineModule
  return async (call) => {
    if (!module) {
      // The ptc preset rejects this call; the others accept it.
      const calls = [{ type: 'tool-call', id: call.callId, name: call.name, arguments: JSON.stringify(call.arguments) }]
      return (await root.tools.execute({ calls, agent: call.agent, signal: call.signal })).results[0]?.result
    }
    const pipeline = new module.ToolExecutionPipeline(root, { get: (name, agent) => findTool(root, name, agent) })
    // Where `tools.setRoot` exists, a parent is an object.
    const prepared = await pipeline.prepare(root.tools.setRoot ? { ...call, parent: { token: call.parent } } : call)
    const outcome = prepared.kind === 'dispatch' ? await pipeline.dispatch(prepared.exec) : prepared
    return pipeline.complete(prepared.exec, outcome)
  }
}

/** Makes a call that the model did not make. Fails with the error of a guard, a hook or the tool. */
export async function executeToolCall(root: Context, call: ToolCall): Promise<void> {
  const execute = await createExecutor(root)
  const stopExcluding = isAutoReviewed(root, call.agent) ? excludeAutoReview(root, call.callId) : undefined
  try {
    const result = await root.agents.withInitiator(call.agent, () => execute(call))
    if (result?.isError !== false) throw new Error(result?.error?.message)
  } finally {
    stopExcluding?.()
  }
}
