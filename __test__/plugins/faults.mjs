// Faulty tools: `hang` never returns and ignores cancellation, and `reject` crashes the host.
export const inject = ['tools']

const createTool = (name, execute) => ({
  name,
  description: 'A fault.',
  parameters: { type: 'object', properties: {} },
  output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
  execute,
})

export function apply(ctx) {
  ctx.tools.register(createTool('hang', () => new Promise(() => {})))
  ctx.tools.register(
    createTool('reject', (_args, { signal }) => {
      Promise.reject(new Error('on purpose'))
      return new Promise((resolve) => signal.addEventListener('abort', () => resolve('cut off')))
    }),
  )
}
