// Builds lib/ from source, and packs it into a tarball.
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join, resolve } from 'node:path'
import { ensureNpmPackages } from './npm-packages.mjs'
import { currentPlatform, GLIBC_MINOR, PLATFORMS } from './platforms.mjs'
import { canRunProgram, exitWithError, manifest, projectRoot, resolveProjectPath, runProgram } from './project.mjs'

const require = createRequire(import.meta.url)

// With the version in its name, upgraded JavaScript cannot run against the addon that a host has already loaded.
export const addonName = `dsh-watch-${manifest.version}.${currentPlatform}.node`
// One name on every platform, since `bin` in package.json takes one path, and Windows requires the .exe suffix.
export const LAUNCHER_NAME = 'dsh-watch.exe'

export const GENERATED_TYPES_PATH = resolveProjectPath(manifest.imports['#generated'])

/** One build for the addon and the tests: a separate one would recompile the dependencies with other features. */
export const BUILD_ALL_TARGETS_ARGS = ['build', '--locked', '--lib', '--bins', '--tests']

/** `cargo fmt` does not know the library that build.rs compiles into the addon. */
export const PRELOAD_RUSTFMT_ARGS = ['--edition=2024', 'preload/lib.rs']

function buildAddon({ debug, portable, withTests }) {
  const platform = PLATFORMS[currentPlatform]
  if (!platform)
    exitWithError(`dsh-watch does not run on ${currentPlatform}, only on ${Object.keys(PLATFORMS).join(', ')}.`)
  if (!canRunProgram('cargo', ['--version'])) exitWithError('Install Rust (https://rustup.rs) and run this again.')
  // Zig links against an older glibc than this machine's.
  const withZig = portable && process.platform === 'linux'
  const buildArgs = withZig ? ['zigbuild', '--target', `${platform.target}.2.${GLIBC_MINOR}`] : ['build']
  const cargoArgs = withTests ? BUILD_ALL_TARGETS_ARGS : [...buildArgs, '--locked']
  runProgram('cargo', debug ? cargoArgs : [...cargoArgs, '--release'])
  const targetDirectory = resolve(projectRoot, process.env.CARGO_TARGET_DIR ?? 'target', withZig ? platform.target : '')
  const artifactDirectory = join(targetDirectory, debug ? 'debug' : 'release')
  mkdirSync(resolveProjectPath('lib'))
  copyFileSync(join(artifactDirectory, platform.library), resolveProjectPath('lib', addonName))
  copyFileSync(join(artifactDirectory, `launcher${platform.suffix ?? ''}`), resolveProjectPath('lib', LAUNCHER_NAME))
}

function generateDeclarations() {
  mkdirSync(dirname(GENERATED_TYPES_PATH), { recursive: true })
  writeFileSync(GENERATED_TYPES_PATH, require(resolveProjectPath('lib', addonName)).typescript())
}

/** The rows share one file, which is named by its hash, so that no upgrade mixes old and new modules. */
function bundleShim() {
  require('esbuild').buildSync({
    entryPoints: ['watch', 'browser', 'daemon', 'events', 'restart'].map((row) => ({
      in: resolveProjectPath('shim', 'rows', `${row}.ts`),
      out: row === 'watch' ? 'index' : row,
    })),
    outdir: resolveProjectPath('lib'),
    absWorkingDir: projectRoot,
    bundle: true,
    splitting: true,
    chunkNames: 'shim-[hash]',
    format: 'esm',
    platform: 'node',
    // The version of Node that the host embeds.
    target: 'node24',
  })
}

/** The host loads one classic script, and gives it React. */
function bundleClient() {
  require('esbuild').buildSync({
    entryPoints: [resolveProjectPath('client', 'index.tsx')],
    outfile: resolveProjectPath('lib', 'client.js'),
    absWorkingDir: projectRoot,
    bundle: true,
    format: 'cjs',
    charset: 'utf8',
    external: ['react', 'react/jsx-runtime'],
    loader: { '.css': 'text' },
    banner: { js: `window.__ModuleLoader__.load({ id: '${manifest.name}', factory(require) {\nconst module = {};` },
    footer: { js: 'return module.exports\n} })' },
  })
}

/** Recreates lib/, so that no stale file is packed. Cargo skips what has not changed. */
export function buildBundle(options = {}) {
  ensureNpmPackages()
  rmSync(resolveProjectPath('lib'), { recursive: true, force: true })
  buildAddon(options)
  generateDeclarations()
  bundleShim()
  bundleClient()
}

export const getTarballName = ({ name, version }) => `${name.replace('@', '').replace('/', '-')}-${version}.tgz`

/** Packs the package in `source` into `outputDirectory`, without building it. Returns the tarball's path. */
export function packDirectory(outputDirectory, source = projectRoot) {
  const args = ['pack', resolve(source), '--ignore-scripts', '--loglevel=error', '--pack-destination', outputDirectory]
  runProgram('npm', args, { stdout: 'ignore' })
  return join(outputDirectory, getTarballName(JSON.parse(readFileSync(join(source, 'package.json'), 'utf8'))))
}
