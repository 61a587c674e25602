// Reduces the CPU time of the test suite's host boots. Benchmarks and demos do not use it.
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'

/** The variables that make hosts share their extracted addons through `directory`. */
export function createBootCacheEnv(directory) {
  const addonCacheDirectory = join(directory, 'addon-cache')
  mkdirSync(addonCacheDirectory, { recursive: true })
  const preloadPath = join(import.meta.dirname, 'addon-cache.cjs')
  return {
    // With more V8 threads than idle cores, parallel garbage collection only adds CPU time.
    NODE_OPTIONS: `--v8-pool-size=1 --require ${JSON.stringify(preloadPath)}`,
    DSH_WATCH_ADDON_CACHE: addonCacheDirectory,
  }
}
