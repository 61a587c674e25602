// Prometheus Alertmanager. Debian's package is only unpacked, because installing it starts a service on every interface.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { findOnPath, resolveProjectPath } from '../lib/project.mjs'
import { installAtomically } from './install.mjs'
import { unpackDebianPackage } from './system-packages.mjs'

const DEBIAN_NAME = 'prometheus-alertmanager'
const INSTALL_ROOT = resolveProjectPath('.host', 'alertmanager')

/** Returns the command that runs Alertmanager, as an array. */
export function ensureAlertmanager() {
  const installedPath = findOnPath('alertmanager') ?? findOnPath(DEBIAN_NAME)
  if (installedPath) return [installedPath]
  if (!existsSync(INSTALL_ROOT)) {
    console.error(`Unpacking ${DEBIAN_NAME} into ${INSTALL_ROOT}`)
    installAtomically(INSTALL_ROOT, (stagingDirectory, tempDirectory) =>
      unpackDebianPackage(DEBIAN_NAME, stagingDirectory, tempDirectory),
    )
  }
  // Debian's build reads its templates from a fixed path under /usr/share.
  const mounts = ['--dev-bind', '/', '/', '--ro-bind', join(INSTALL_ROOT, 'usr', 'share'), '/usr/share']
  return ['bwrap', '--die-with-parent', ...mounts, join(INSTALL_ROOT, 'usr', 'bin', DEBIAN_NAME)]
}
