// Fills a store with copies of its newest event. It runs in a worker, because the scripted model needs the main thread.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { isMainThread, Worker, workerData } from 'node:worker_threads'
import { openDatabase } from '../../scripts/harness/clients/store.mjs'

const BUSY_TIMEOUT_MS = 60_000
const INSERT_COPY = `INSERT INTO events (id, source, source_event_id, digest, type, received_at, disposition, body)
  SELECT ?1, source, ?2, randomblob(16), type, received_at, disposition, replace(body, source_event_id, ?2)
  FROM events WHERE seq = ?3`

export const copyNewestEvent = (storePath, copyCount) =>
  once(new Worker(import.meta.filename, { workerData: { storePath, copyCount } }), 'exit')

if (!isMainThread) {
  using database = openDatabase(workerData.storePath, BUSY_TIMEOUT_MS)
  const [seq, eventId] = database.prepare('SELECT seq, id FROM events ORDER BY seq DESC LIMIT 1').get()
  const insert = database.prepare(INSERT_COPY)
  database.exec('PRAGMA cache_size = -400000; BEGIN IMMEDIATE')
  // As in production, `id` increases with time and `source_event_id` is random.
  for (let index = 0; index < workerData.copyCount; index++) {
    insert.run(eventId.slice(0, 24) + index.toString(16).padStart(12, '0'), randomUUID(), seq)
  }
  database.exec('COMMIT; PRAGMA wal_checkpoint(TRUNCATE)')
}
