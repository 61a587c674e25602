import { mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { runProgram } from '../lib/project.mjs'
import { ensureSystemPackages } from './system-packages.mjs'

/** Renames the directory that `fill` creates to `destination`, so that an interrupted download is never used. */
export function installAtomically(destination, fill) {
  mkdirSync(dirname(destination), { recursive: true, mode: 0o700 })
  const tempDirectory = mkdtempSync(join(dirname(destination), 'partial-'))
  // Not `using`: a program that fails ends the script with `process.exit`, which does not unwind the stack.
  process.on('exit', () => rmSync(tempDirectory, { recursive: true, force: true }))
  const stagingDirectory = join(tempDirectory, 'staged')
  fill(stagingDirectory, tempDirectory)
  rmSync(destination, { recursive: true, force: true })
  renameSync(stagingDirectory, destination)
}

/** Unpacks the Python wheel that `requirement` names into `directory`, without its dependencies. */
export function installWheel(requirement, directory) {
  ensureSystemPackages('pip')
  const flags = ['--quiet', '--no-deps', '--only-binary=:all:', '--target', directory]
  const env = { PIP_DISABLE_PIP_VERSION_CHECK: '1', PIP_ROOT_USER_ACTION: 'ignore' }
  runProgram('python3', ['-m', 'pip', 'install', ...flags, requirement], { env })
}
