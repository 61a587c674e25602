// Real failures of a profile's store. Each returns `{cause, clear}`: what the host reports, and what ends the failure.
import { execFileSync } from 'node:child_process'
import { rmSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { getStorePath, openDatabase } from '../clients/store.mjs'

/** The size of the tmpfs that `fillDisk` needs as the state directory. */
export const STATE_DISK_BYTES = 64 << 20
/** Larger than any other file that the host writes, so that only the store exceeds the file size limit. */
const LOG_PADDING_BYTES = 16 << 20

/** Empties the write-ahead log, so that the next commit must extend it. */
function truncateLog(database) {
  const [isBusy] = database.prepare('PRAGMA wal_checkpoint(TRUNCATE)').get()
  if (isBusy) truncateLog(database)
}

/** Another process holds the write lock. */
export function lockStore(host, profile) {
  const database = openDatabase(getStorePath(host, profile))
  database.exec('BEGIN IMMEDIATE')
  return { cause: /database is locked/, clear: () => database.close() }
}

/** Writes fail with ENOSPC. */
export function fillDisk(host, profile) {
  const path = getStorePath(host, profile)
  using database = openDatabase(path)
  truncateLog(database)
  const paddingPath = join(dirname(path), 'padding')
  try {
    writeFileSync(paddingPath, Buffer.alloc(STATE_DISK_BYTES))
  } catch (error) {
    if (error.code === 'ENOSPC') return { cause: /disk is full/, clear: () => rmSync(paddingPath) }
    throw error
  }
  throw new Error(`${dirname(path)} is larger than ${STATE_DISK_BYTES} bytes.`)
}

/** Writes to the write-ahead log fail with EFBIG, which SQLite reports as an I/O error. It ends with the host. */
export function limitFileSize(host, profile) {
  const path = getStorePath(host, profile)
  using database = openDatabase(path)
  truncateLog(database)
  database.exec(`PRAGMA wal_autocheckpoint = 0; CREATE TABLE padding AS SELECT zeroblob(${LOG_PADDING_BYTES})`)
  database.exec('DROP TABLE padding')
  const setLimit = (limit) => execFileSync('prlimit', [`--pid=${host.pid}`, `--fsize=${limit}:`])
  setLimit(statSync(`${path}-wal`).size)
  let hasExited = false
  host.exited.then(() => {
    hasExited = true
  })
  return { cause: /disk I\/O error/, clear: () => hasExited || setLimit('unlimited') }
}
