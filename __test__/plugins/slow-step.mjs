// Blocks the first prompt that contains STALL between the inbox and the log, as compaction does, until it is cancelled.
import { once } from 'node:events'
import { existsSync, writeFileSync } from 'node:fs'

export function apply(ctx) {
  ctx.on('agent/pre-step', async ({ messages, signal }, next) => {
    if (JSON.stringify(messages).includes('STALL') && !existsSync('stalled')) {
      writeFileSync('stalled', 'yes')
      await once(signal, 'abort')
    }
    return next()
  })
}
