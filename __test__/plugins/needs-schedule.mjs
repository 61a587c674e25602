// A healthy row that cannot start while the host's `schedule` row is disabled.
export const inject = ['schedule']

export function apply() {}
