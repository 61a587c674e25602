// node scripts/check-release.mjs DSH [PACKAGE] [--allow-version]: tests install, wake and uninstall in a new home.
// DSH is a wheel's version, or the path of a dsh. PACKAGE is a tarball, a git URL or release.mjs's output directory;
// by default this checkout, packed.
import { existsSync, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { buildBundle } from './lib/bundle.mjs'
import { ensureNpmPackages } from './lib/npm-packages.mjs'
import { exitWithError, manifest } from './lib/project.mjs'
import { ensureSystemPackages } from './setup/system-packages.mjs'

const { values, positionals } = parseArgs({ options: { 'allow-version': { type: 'boolean' } }, allowPositionals: true })
const [dsh, packageSpec] = positionals
if (!dsh) exitWithError('DSH is missing: pass a wheel version, such as 0.2.1rc2, or the path of a dsh executable.')
Object.assign(process.env, existsSync(dsh) ? { DSH_WATCH_HOST: resolve(dsh) } : { DSH_WATCH_HOST_VERSION: dsh })

ensureNpmPackages()
ensureSystemPackages('sandbox')
// Imported here, because it reads DSH_WATCH_HOST and DSH_WATCH_HOST_VERSION at load time.
const { ensureHost } = await import('./setup/host.mjs')
ensureHost()
if (!packageSpec) buildBundle()
const { getBundleTarball, runDsh } = await import('./harness/host/home.mjs')
const { installFromRegistry, runPluginCommand, createInstallRoot, verifyUninstall, verifyWakes } = await import(
  './harness/host/installation.mjs'
)

const root = createInstallRoot()
const version = (await runDsh(join(root, 'home'), ['--version'])).stdout.trim()
const isGit = packageSpec?.startsWith('git+')
const source = isGit
  ? [packageSpec, `--allow-build=${manifest.name}@${packageSpec}`]
  : [resolve(packageSpec ?? getBundleTarball())]
try {
  if (values['allow-version']) {
    const plugin = `${manifest.name}@${manifest.version}`
    await runPluginCommand(root, ['allow-version', plugin, '--dsh-version', version, '--accept-risk'])
  }
  if (!isGit && statSync(source[0]).isDirectory()) await installFromRegistry(root, source[0])
  else await runPluginCommand(root, ['add', ...source], { isOnline: isGit })
  await verifyUninstall(root, await verifyWakes(root))
  console.log(`dsh-watch ${manifest.version} works on dsh ${version}.`)
} catch (error) {
  exitWithError(`dsh-watch ${manifest.version} does not work on dsh ${version}:\n${error.message}${error.stdout ?? ''}`)
}
