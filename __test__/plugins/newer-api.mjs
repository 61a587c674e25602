// Gives this host the shape of dsh 0.2.2's API: no `agents.roots`, a batch for `tools.execute`, and a pipeline module.
// The calls still run on this host's own pipeline.
export const inject = ['agents', 'loader', 'tools']

const ORIGINAL = Symbol.for('cordis.original')

export function apply(ctx, { hasPipeline }) {
  const [agents, loader, tools] = [ctx.agents[ORIGINAL], ctx.loader[ORIGINAL], ctx.tools[ORIGINAL]]
  const [executeCall, importModule] = [tools.execute.bind(tools), loader.import.bind(loader)]

  class ToolExecutionPipeline {
    prepare = (call) => tools.prepareScheduledExecution(call)
    dispatch = (exec) => tools.dispatchScheduledExecution(exec)
    complete = async (exec, outcome) => tools.completeScheduledExecution({ ...outcome, exec })
  }

  agents.roots = undefined
  tools.checkGuards = (exec) => tools.guardReason(exec)
  tools.execute = async ({ calls: [{ id: callId, name, arguments: json }], agent, signal }) => ({
    results: [{ callId, result: await executeCall({ callId, name, arguments: JSON.parse(json), agent, signal }) }],
  })
  loader.import = (name, ...rest) =>
    hasPipeline && name === '@deepseek-ai/dsh-tools/pipeline'
      ? Promise.resolve({ ToolExecutionPipeline })
      : importModule(name, ...rest)
}
