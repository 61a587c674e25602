// Keeps the caller in maintenance, as `/compact` does, from the end of its turn until the file `resume` exists.
import { existsSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

export const inject = ['tools']

export function apply(ctx) {
  ctx.tools.register({
    name: 'maintain',
    description: 'Starts maintenance.',
    parameters: { type: 'object', properties: {} },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute(_args, { agent }) {
      agent.whenIdle().then(() =>
        agent.runMaintenance(async () => {
          writeFileSync('maintaining', 'yes')
          while (!existsSync('resume')) await sleep(20)
        }),
      )
      return 'soon'
    },
  })
}
