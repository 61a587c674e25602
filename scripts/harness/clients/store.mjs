// Opens a profile's store from outside the host.
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'

export const getStorePath = (host, profile) => join(host.home, 'dsh-watch', profile, 'state.sqlite')

/** Queries return rows as arrays. `timeout` is the busy timeout in milliseconds. */
export const openDatabase = (path, timeout = 5000) =>
  new DatabaseSync(path, { timeout, returnArrays: true, enableForeignKeyConstraints: false })

/** Runs one SQL statement, and returns its rows. */
export function queryStore(host, profile, sql) {
  using database = openDatabase(getStorePath(host, profile))
  return database.prepare(sql).all()
}
