import { execFileSync } from 'node:child_process'
import { getTimeMs } from '../../scripts/harness/util/time.mjs'
import { RARE_LINE, RARE_PATTERN } from './logs.mjs'

function timeSearch(program, args) {
  const startedAt = getTimeMs()
  const output = execFileSync(program, args, { encoding: 'utf8' })
  const durationMs = getTimeMs() - startedAt
  if (output.trim() !== RARE_LINE)
    throw new Error(`Expected ripgrep to print "${RARE_LINE}", but it printed: ${output}`)
  return durationMs
}

/** Milliseconds for ripgrep to find the rare line in a file, from its start to its exit. */
export const timeRipgrep = (path) => timeSearch('rg', ['--no-config', RARE_PATTERN, path])

export const timeRipgrepOnPipe = (path) =>
  timeSearch('sh', ['-c', 'cat "$0" | rg --no-config "$1"', path, RARE_PATTERN])

export const getRipgrepVersion = () => execFileSync('rg', ['--version'], { encoding: 'utf8' }).match(/^\S+ \S+/)[0]
