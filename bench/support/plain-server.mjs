// The baseline for events: a plain Node server that commits each one to SQLite before it responds.
// It is a dsh plugin so that it runs on the host's Node, as the bundle does.
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { DatabaseSync } from 'node:sqlite'

export const name = 'bench-plain-server'

export function apply(ctx, { port, path }) {
  const db = new DatabaseSync(path)
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE events (id TEXT, type TEXT, source_event_id TEXT UNIQUE, body TEXT, received_at INTEGER)`)
  const insert = db.prepare('INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)')

  const server = createServer((request, response) => {
    let body = ''
    request.setEncoding('utf8').on('data', (chunk) => {
      body += chunk
    })
    request.on('end', () => {
      const [id, event] = [randomUUID(), JSON.parse(body)]
      const { changes } = insert.run(id, event.type, event.source_event_id, body, Date.now())
      response.setHeader('content-type', 'application/json')
      response.end(JSON.stringify({ accepted: true, duplicate: changes === 0, event_id: id }))
    })
  })
  ctx.effect(() => {
    server.listen(port, '127.0.0.1')
    return () => server.close(() => db.close())
  })
}
