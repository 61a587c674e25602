import { setTimeout as sleep } from 'node:timers/promises'

/** Long enough for a loaded CI machine. Only a failing test waits this long. */
export const DEFAULT_TIMEOUT_MS = 20_000
export const BOOT_TIMEOUT_MS = 90_000

/** Epoch milliseconds with a fraction: the clock of `request.at`. */
export const getTimeMs = () => performance.timeOrigin + performance.now()

/** Polls until `condition` returns a truthy value, and resolves to that value. */
export async function waitUntil(condition, { timeout = DEFAULT_TIMEOUT_MS, interval = 20 } = {}) {
  const deadline = getTimeMs() + timeout
  for (;;) {
    const value = await condition()
    if (value) return value
    if (getTimeMs() > deadline) throw new Error(`The condition is still false after ${timeout} ms: ${condition}`)
    await sleep(interval)
  }
}

/** Settles as `promise` does, or rejects with `describe()` after `timeout` ms. */
export function withTimeout(timeout, promise, describe) {
  let timer
  const expiry = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`Timed out after ${timeout} ms: ${describe()}`)), timeout)
  })
  return Promise.race([promise, expiry]).finally(() => clearTimeout(timer))
}
