// Blocks the host's shutdown, and writes the file `stopping` when that begins.
import { writeFileSync } from 'node:fs'

export function apply(ctx) {
  ctx.effect(() => () => {
    if (process.env.DSH_WATCH_TRIAL_REPORT) return
    writeFileSync('stopping', 'yes')
    return new Promise(() => {})
  })
}
