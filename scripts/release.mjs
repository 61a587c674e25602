// node scripts/release.mjs DIRECTORY [--debug]: builds for this platform, and packs its package and the main one.
import { mkdirSync, readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { parseArguments } from './lib/arguments.mjs'
import { addonName, buildBundle, LAUNCHER_NAME } from './lib/bundle.mjs'
import { packMainPackage, packPlatformPackage } from './lib/packages.mjs'
import { GLIBC_MINOR } from './lib/platforms.mjs'
import { exitWithError, resolveProjectPath } from './lib/project.mjs'

const { debug, names } = parseArguments()
if (names.length !== 1) exitWithError('Pass one argument: the output directory for the tarballs.')
const outputDirectory = resolve(names[0])
buildBundle({ debug, portable: true })

for (const name of [addonName, LAUNCHER_NAME]) {
  const glibcVersions = [...readFileSync(resolveProjectPath('lib', name), 'latin1').matchAll(/GLIBC_2\.(\d+)/g)]
  const tooNew = glibcVersions.find(([, minor]) => Number(minor) > GLIBC_MINOR)
  if (tooNew) exitWithError(`${name} needs ${tooNew[0]}, and must run on 2.${GLIBC_MINOR}.`)
}
mkdirSync(outputDirectory, { recursive: true })
console.log([packPlatformPackage(outputDirectory), packMainPackage(outputDirectory)].join('\n'))
