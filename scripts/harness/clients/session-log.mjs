// Reads a session's log from disk, where it can be up to half a second behind a running host.
import { globSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { constants, zstdDecompressSync } from 'node:zlib'

export const createPlainLogsRow = (home) => ({
  id: 'session-persistence-jsonl',
  config: { root: join(home, 'sessions'), compression: 'none' },
})

export function findSessionLog(home, sessionId) {
  const path = globSync('sessions/**/*.jsonl{,.zstd}', { cwd: home }).find((name) => name.includes(sessionId))
  return path && join(home, path)
}

export function readStoredEvents(home, sessionId) {
  const path = findSessionLog(home, sessionId)
  if (!path) return []
  const bytes = readFileSync(path)
  // `finishFlush` accepts a last frame that is truncated, by a kill or by a write in progress.
  const log = path.endsWith('.zstd') ? zstdDecompressSync(bytes, { finishFlush: constants.ZSTD_e_flush }) : bytes
  // The first line is the session's header; the last is empty or partial.
  const lines = log.toString().split('\n').slice(1, -1)
  return lines.map((line) => JSON.parse(line))
}
