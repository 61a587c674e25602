// Mirrors each job's output to `<workspace>/<job id>.out`, so that a test can detect that lines were matched
// without making the agent take a step.
import { appendFileSync } from 'node:fs'

export const inject = ['jobs']

export function apply(ctx) {
  const offsets = new Map()
  ctx.jobs.events.subscribe({ owners: 'all' }, ({ type, id, owner }) => {
    if (type !== 'output') return
    const { chunks, next } = ctx.jobs.readAt(id, offsets.get(id) ?? 0, owner)
    offsets.set(id, next)
    appendFileSync(`${id}.out`, chunks.map(({ text }) => text).join(''))
  })
}
