// A deployment's policy, keyed to the stock tools' names. It has no rule for `watch` or `wait_for`.
import { existsSync, readFileSync } from 'node:fs'

export const inject = ['tools']

/** A test writes the port of its own server to this file in the workspace. */
const hasGuardedPort = (command) => existsSync('guarded-port') && command.endsWith(` ${readFileSync('guarded-port')}`)

export function apply(ctx) {
  ctx.tools.guard(({ name, arguments: args }) => {
    if (name === 'bash' && args.command.includes('guarded')) return 'denied by the guard'
    if (name === 'bash' && hasGuardedPort(args.command)) return 'this port is not for probing'
    if (args.run_in_background && args.command.includes('foreground')) return 'not in the background'
    if (name === 'read' && args.file_path.includes('secret')) return 'secrets are not for reading'
  })
  ctx.on('tools/pre-execute', ({ name, arguments: args }, next) => {
    if (name === 'bash' && args.command.includes('hooked')) return { kind: 'deny', reason: 'denied by the hook' }
    if (name === 'bash' && args.command.includes('asked')) return { kind: 'ask', reason: 'may it run?' }
    return next()
  })
  ctx.tools.register({
    name: 'lose_shell',
    description: 'Takes the shell tool away from the caller.',
    parameters: { type: 'object', properties: {} },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute(_args, { agent }) {
      agent.ctx.tools.restrict({ deny: ['bash'] })
      return 'done'
    },
  })
}
