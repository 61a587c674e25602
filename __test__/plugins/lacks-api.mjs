// Removes a method from one of the host's services, to simulate an incompatible host version.
export const inject = ['jobs']

export function apply(ctx) {
  ctx.jobs.readAt = undefined
}
