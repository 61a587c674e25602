// Installs the packed bundle with the real `dsh plugin add`, once per profile, and gives each host a copy.
import { execFile } from 'node:child_process'
import { cpSync, existsSync, linkSync, mkdirSync, renameSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { addonName, packDirectory } from '../../lib/bundle.mjs'
import { hostExecutable } from '../../setup/host.mjs'
import { getScratchDirectory, sharedRunDirectory } from '../util/scratch.mjs'
import { waitUntil } from '../util/time.mjs'
import { createHostEnv } from './environment.mjs'

const INSTALL_TIMEOUT_MS = 120_000

const getRunDirectory = () => sharedRunDirectory ?? getScratchDirectory()

let tarball = process.env.DSH_WATCH_TARBALL

export function getBundleTarball() {
  tarball ??= packDirectory(getRunDirectory())
  return tarball
}

/** The variables that make child processes use this one's tarball and installs. */
export const getSharedInstallEnv = () => ({
  DSH_WATCH_RUN_DIRECTORY: getRunDirectory(),
  DSH_WATCH_TARBALL: getBundleTarball(),
})

/** Runs a dsh command to completion. Resolves to `{stdout, stderr}`. */
export function runDsh(home, args, { isOnline = false, timeout = INSTALL_TIMEOUT_MS } = {}) {
  const env = {
    ...createHostEnv(home),
    // Keeps each build's addon out of the user's own pnpm store, and pnpm off the network.
    pnpm_config_store_dir: join(getRunDirectory(), 'pnpm-store'),
    pnpm_config_cache_dir: join(getRunDirectory(), 'pnpm-cache'),
    pnpm_config_offline: String(!isOnline),
    pnpm_config_update_notifier: 'false',
  }
  return promisify(execFile)(hostExecutable, args, { env, cwd: home, timeout })
}

async function getTemplateHome(profile) {
  const template = join(getRunDirectory(), `template-${profile}`)
  const [lockDirectory, failureMarker] = [`${template}.lock`, `${template}.failed`]
  // A recursive mkdir returns a path only to the one test process that created the directory.
  if (mkdirSync(lockDirectory, { recursive: true })) {
    const home = join(lockDirectory, 'home')
    mkdirSync(home)
    try {
      await runDsh(home, ['plugin', '--profile', profile, 'add', getBundleTarball()])
    } catch (error) {
      renameSync(home, failureMarker)
      throw new Error(`${error.message}${error.stdout ?? ''}`)
    }
    renameSync(home, template)
  }
  await waitUntil(() => existsSync(template) || existsSync(failureMarker), { timeout: INSTALL_TIMEOUT_MS })
  if (existsSync(failureMarker))
    throw new Error(`Installing the bundle into the ${profile} profile failed in an earlier test.`)
  return template
}

/** The addon is a hard link to the template's, because it is 99% of a home's bytes and no test writes to it. */
function copyTemplateHome(template, home) {
  const filter = (source, destination) => {
    if (basename(source) !== addonName) return true
    mkdirSync(dirname(destination), { recursive: true })
    linkSync(source, destination)
    return false
  }
  cpSync(template, home, { recursive: true, verbatimSymlinks: true, filter })
}

/** Copies `profile`, with the bundle installed, into `home` unless it exists. Resolves to the profile's directory. */
export async function ensureProfile(home, profile) {
  const directory = join(home, 'profiles', profile)
  if (!existsSync(directory)) copyTemplateHome(await getTemplateHome(profile), home)
  return directory
}
