// Another plugin that uses the relayEvents service. Its router accepts one phrase, and throws for any other.
export const inject = ['tools', 'relayEvents']

export function apply(ctx) {
  ctx.effect(() =>
    ctx.relayEvents.registerRouter({
      id: 'test',
      route({ event, sessions: [{ session_id, waits }] }) {
        if (event.text !== 'looks good to me') throw new Error('no idea')
        const deliveries = [{ session_id, wait_ids: [waits[0].wait_id] }]
        return { disposition: 'deliver', summary: 'approved', evidence: ['it says so'], deliveries }
      },
    }),
  )
  ctx.tools.register({
    name: 'service',
    description: 'Calls the service.',
    parameters: { type: 'object', properties: {} },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: async ({ method, argument }) => JSON.stringify(await ctx.relayEvents[method](argument)),
  })
}
