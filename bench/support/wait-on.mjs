// npm's `wait-on`, the peer of `wait_for`.
import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { resolveProjectPath, runProgram } from '../../scripts/lib/project.mjs'
import { installAtomically } from '../../scripts/setup/install.mjs'

export const WAIT_ON_VERSION = '9.5.1'
const INSTALL_PREFIX = resolveProjectPath('.host', `wait-on-${WAIT_ON_VERSION}`)

/** Installs the package if it is missing, and returns its API. */
export function loadWaitOn() {
  if (!existsSync(INSTALL_PREFIX)) {
    installAtomically(INSTALL_PREFIX, (prefix) =>
      runProgram('npm', ['install', '--silent', '--ignore-scripts', '--prefix', prefix, `wait-on@${WAIT_ON_VERSION}`]),
    )
  }
  return createRequire(import.meta.url)(join(INSTALL_PREFIX, 'node_modules', 'wait-on'))
}
