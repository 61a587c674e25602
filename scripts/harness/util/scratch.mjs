// One scratch directory per process. On exit or a signal, processes that still use it are killed and it is removed.
import { mkdtempSync, rmSync } from 'node:fs'
import { constants } from 'node:os'
import { join } from 'node:path'
import { getVisibleTmpdir } from '../../setup/sandbox-visibility.mjs'
import { killProcessesUnder } from './processes.mjs'

/** The directory of the whole `npm test` run, whose owner also cleans up after a test file that was killed. */
export const sharedRunDirectory = process.env.DSH_WATCH_RUN_DIRECTORY

let scratchDirectory

function createScratchDirectory() {
  const directory = mkdtempSync(join(sharedRunDirectory ?? getVisibleTmpdir(), 'dsh-watch-'))
  process.on('exit', () => {
    killProcessesUnder(directory)
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 })
  })
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]))
  }
  return directory
}

export function getScratchDirectory() {
  scratchDirectory ??= createScratchDirectory()
  return scratchDirectory
}

export const createTempDirectory = (name) => mkdtempSync(join(getScratchDirectory(), `${name}-`))
