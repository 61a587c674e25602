// scripts/setup and scripts/lib must not import an npm package statically: they run before `npm ci`.
import { buildBundle } from '../lib/bundle.mjs'
import { ensureHost } from './host.mjs'
import { ensureSystemPackages } from './system-packages.mjs'

/** Installs and builds what the bundle needs to run on the real host. Import the harness only after this call. */
export function setUpProject(buildOptions) {
  ensureSystemPackages('compiler', 'pip', 'sandbox', 'chromium')
  ensureHost()
  buildBundle(buildOptions)
}
