// The pinned dsh: DeepSeek's single-file build, which is published as a Python wheel.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { projectRoot, resolveProjectPath } from '../lib/project.mjs'
import { installAtomically, installWheel } from './install.mjs'
import { getVisibleTmpdir, isHiddenFromSandbox } from './sandbox-visibility.mjs'

export const HOST_VERSION = process.env.DSH_WATCH_HOST_VERSION ?? '0.2.1rc2'

// `run_code` starts the host's own executable inside the sandbox, so a clone under /tmp keeps its host elsewhere.
const hostsDirectory = isHiddenFromSandbox(projectRoot)
  ? join(getVisibleTmpdir(), `dsh-watch-host-${process.getuid()}`)
  : resolveProjectPath('.host')
const wheelDirectory = join(hostsDirectory, HOST_VERSION)
const platformName = { darwin: 'macos', win32: 'win' }[process.platform] ?? process.platform

/** The wheel's `dsh` command is a wrapper that execs this file. */
export const hostExecutable =
  process.env.DSH_WATCH_HOST ??
  join(
    wheelDirectory,
    'deepseek_harness_runtime',
    'runtime',
    `deepseek-harness-sdk-runtime-${platformName}-${process.arch}${process.platform === 'win32' ? '.exe' : ''}`,
  )

export function ensureHost() {
  if (existsSync(hostExecutable)) return
  console.error(`Installing dsh ${HOST_VERSION} into ${hostsDirectory}`)
  installAtomically(wheelDirectory, (directory) =>
    installWheel(`deepseek-harness-runtime-bin==${HOST_VERSION}`, directory),
  )
}
