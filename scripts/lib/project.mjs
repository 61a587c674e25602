// Project paths, and helpers that run other programs.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'

export const projectRoot = join(import.meta.dirname, '..', '..')

export const resolveProjectPath = (...parts) => join(projectRoot, ...parts)

export const manifest = JSON.parse(readFileSync(resolveProjectPath('package.json'), 'utf8'))

/** `PATH` with the project's npm programs first. */
export const PATH_WITH_NPM_BIN = `${resolveProjectPath('node_modules', '.bin')}${delimiter}${process.env.PATH}`

/** Prints `message` to stderr and exits with code 1. */
export function exitWithError(message) {
  console.error(message)
  process.exit(1)
}

/** Runs `program`, and exits if it fails. Its output goes to stderr, because stdout is for results such as paths. */
export function runProgram(program, args, { env, cwd = projectRoot, stdout = process.stderr } = {}) {
  // On Windows, npm and its programs are batch files.
  const shell = process.platform === 'win32' && ['npm', 'biome', 'tsc'].includes(program)
  const { status, signal, error } = spawnSync(program, shell ? args.map((argument) => `"${argument}"`) : args, {
    shell,
    cwd,
    env: { ...process.env, PATH: PATH_WITH_NPM_BIN, ...env },
    stdio: ['ignore', stdout, 'inherit'],
  })
  if (error) exitWithError(`Could not run ${program}: ${error.message}`)
  if (status !== 0) exitWithError(`\`${program} ${args.join(' ')}\` failed (${signal ?? `exit ${status}`}).`)
}

export const canRunProgram = (program, args) => spawnSync(program, args, { stdio: 'ignore' }).status === 0

export function findOnPath(program) {
  const candidates = process.env.PATH.split(delimiter).map((directory) => join(directory, program))
  return candidates.find(existsSync)
}
