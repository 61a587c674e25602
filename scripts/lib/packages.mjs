// The packages as they are published: one for each platform's addon and command, and one with the rest.
import { cpSync, mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, join } from 'node:path'
import { addonName, LAUNCHER_NAME, packDirectory } from './bundle.mjs'
import { currentPlatform, PLATFORMS } from './platforms.mjs'
import { manifest, resolveProjectPath } from './project.mjs'

const NATIVE_FILES = [addonName, LAUNCHER_NAME]
const UNPUBLISHED_KEYS = ['allowScripts', 'bin', 'devDependencies', 'devEngines', 'imports', 'scripts']

function packStaged(outputDirectory, stagedManifest, copyFiles) {
  using staging = mkdtempDisposableSync(join(tmpdir(), 'dsh-watch-package-'))
  writeFileSync(join(staging.path, 'package.json'), `${JSON.stringify(stagedManifest, null, 2)}\n`)
  cpSync(resolveProjectPath('LICENSE'), join(staging.path, 'LICENSE'))
  copyFiles(staging.path)
  return packDirectory(outputDirectory, staging.path)
}

export const getPlatformManifest = (platform) => ({
  ...JSON.parse(readFileSync(resolveProjectPath('npm', platform, 'package.json'), 'utf8')),
  version: manifest.version,
})

/** Returns the tarball's path. */
export const packPlatformPackage = (outputDirectory) =>
  packStaged(outputDirectory, getPlatformManifest(currentPlatform), (stagingDirectory) => {
    for (const name of NATIVE_FILES) cpSync(resolveProjectPath('lib', name), join(stagingDirectory, name))
  })

/** The project's own manifest names no platform package, because pnpm 12 fails on one that is not published. */
export function getMainManifest() {
  const published = Object.fromEntries(Object.entries(manifest).filter(([key]) => !UNPUBLISHED_KEYS.includes(key)))
  const platforms = Object.keys(PLATFORMS).map((platform) => [getPlatformManifest(platform).name, manifest.version])
  return { ...published, optionalDependencies: Object.fromEntries(platforms) }
}

export function packMainPackage(outputDirectory) {
  return packStaged(outputDirectory, getMainManifest(), (stagingDirectory) => {
    const filter = (path) => !NATIVE_FILES.includes(basename(path))
    for (const name of [...manifest.files, 'README.md']) {
      cpSync(resolveProjectPath(name), join(stagingDirectory, name), { recursive: true, filter })
    }
  })
}
