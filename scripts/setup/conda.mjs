// Programs that Debian does not package. They come from conda-forge, through the conda project's client library.
import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { findOnPath, resolveProjectPath, runProgram } from '../lib/project.mjs'
import { installAtomically, installWheel } from './install.mjs'

const CONDA_CLIENT = 'py-rattler==0.30.2'
const INSTALL_SCRIPT = `
import asyncio, os, sys, rattler
async def install(name, dependencies, staging, prefix, cache):
    records = await rattler.solve(["conda-forge"], [name], virtual_packages=rattler.VirtualPackage.detect())
    records = [record for record in records if dependencies == "true" or record.name.normalized == name]
    await rattler.install(records, staging, cache, alternative_target_prefix=prefix, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
# A Tokio thread of the client can abort the process while the interpreter finalizes.
os._exit(0)`

let clientDirectory

/** One client and cache for the process, so that the channel's index is downloaded once. */
function getClientEnv() {
  if (!clientDirectory) {
    clientDirectory = mkdtempSync(join(tmpdir(), 'dsh-watch-conda-'))
    process.on('exit', () => rmSync(clientDirectory, { recursive: true, force: true }))
    installWheel(CONDA_CLIENT, join(clientDirectory, 'client'))
  }
  return { PYTHONPATH: join(clientDirectory, 'client'), RATTLER_CACHE_DIR: join(clientDirectory, 'cache') }
}

function installPackage(packageName, prefix, withDependencies) {
  console.error(`Installing ${packageName} into ${prefix}`)
  installAtomically(prefix, (stagingDirectory, tempDirectory) => {
    const args = [packageName, String(withDependencies), stagingDirectory, prefix, join(tempDirectory, 'cache')]
    runProgram('python3', ['-c', INSTALL_SCRIPT, ...args], { env: getClientEnv() })
  })
}

/** Returns the path of `program`, and installs `packageName` unless the program is on `PATH` or installed. */
function ensureCondaProgram(program, packageName, { withDependencies }) {
  const prefix = resolveProjectPath('.host', packageName)
  const path = findOnPath(program) ?? join(prefix, 'bin', program)
  if (!existsSync(path)) installPackage(packageName, prefix, withDependencies)
  return path
}

/** The Rust tests run the wake script for Windows in it. */
export const ensurePowerShell = () => ensureCondaProgram('pwsh', 'powershell', { withDependencies: true })

/** Its only dependency beyond the C library is git, and the system's is used. */
export const ensureGitea = () => ensureCondaProgram('gitea', 'gitea', { withDependencies: false })
