// A row of the bundle: it registers what Rust declares for its config.

import { createService } from './adapters/service.js'
import { callTool } from './adapters/tools.js'
import { handleHttpRequest, handlePageRequest } from './adapters/web.js'
import { getEngine } from './engine.js'
import { type Context, getRoot } from './host/types.js'
import { getErrorMessage } from './rpc/channel.js'

interface Plugin {
  name: string
  inject: string[]
  apply: (ctx: Context, config: unknown) => void
}

/** Every version must keep this key, and the signature of its value. */
const FIRST_LOADED = Symbol.for('@dshworks/dsh-watch/start')

export function defineRow(name: string, inject: string[]): Plugin {
  // After an upgrade the host may load new files. The version that has the engine keeps the rows until a restart.
  const shared = globalThis as { [FIRST_LOADED]?: typeof startRow }
  const start = shared[FIRST_LOADED] ?? startRow
  shared[FIRST_LOADED] = start
  return { name, inject, apply: (ctx, config) => start(name, ctx, config) }
}

function startRow(name: string, ctx: Context, config: unknown): void {
  const root = getRoot(ctx)
  const engine = getEngine(root)
  if (!engine && name === 'dsh-watch-daemon') root.get('appExit')?.(1)
  if (!engine) return
  const { tools, sections, commands, routes, pageRoutes, service: declared } = engine.startRow(name, config)
  ctx.effect(() => () => engine.stopRow(name))
  for (const { output, hasView, ...tool } of tools) {
    ctx.tools.register({
      ...tool,
      output: {
        schema: output,
        render: (_args, value) => engine.renderResult(tool.name, value),
        presentationMeta: hasView ? (_args, value) => engine.createActionView(value) : undefined,
      },
      execute: (args, exec) => callTool(root, engine, args, exec),
    })
  }
  for (const section of sections) ctx.systemPrompt.section({ ...section, interpolate: false })
  for (const path of routes) {
    ctx.inject(['webServer'], (scope) => {
      scope.effect(() =>
        // Rust authenticates these requests. A host that has no `auth` ignores it.
        scope.webServer.register({
          kind: 'prefix',
          auth: 'anonymous',
          path,
          handler: (...io) => handleHttpRequest(engine, ...io),
        }),
      )
    })
  }
  for (const { path, method } of pageRoutes) {
    ctx.inject(['connection'], ({ connection }) => {
      const fetch = (request: Request) => handlePageRequest(engine, request)
      connection.fetch.register({ path, methods: [method], requestBody: 'buffered', fetch })
    })
  }
  if (declared) ctx.provide(declared.name, createService(engine, declared))
  for (const { hint, ...command } of commands) {
    ctx.inject(['commands'], (scope) => {
      scope.commands.register({
        ...command,
        input: { hint },
        handler: ({ agent, rawInput }) =>
          engine
            .sendRequest<string>({ type: 'command', command: command.name, session: agent.id, input: rawInput })
            .then(
              (text) => ({ kind: 'success', text }),
              (error: unknown) => ({ kind: 'error', text: getErrorMessage(error) }),
            ),
      })
    })
  }
}
