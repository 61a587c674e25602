// Once the file `stall` exists, hangs each step after its messages were chosen and before they are logged.
import { existsSync, writeFileSync } from 'node:fs'

export function apply(ctx) {
  ctx.on('agent/request', (_step, next) => {
    if (!existsSync('stall')) return next()
    writeFileSync('stalled', 'yes')
    return new Promise(() => {})
  })
}
