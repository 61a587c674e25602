import assert from 'node:assert/strict'
import { test } from 'node:test'
import { startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { startHost } from '../../scripts/harness/index.mjs'

test('a failed build shows an early error, and the search that finds more', async () => {
  const host = await startHost()
  const session = await host.createSession()
  const command = `seq 5000; printf 'error[E0308]: mismatched types\\n --> src/main.rs:5:5\\n'; seq 20000; exit 1`
  await startWatch(session, { source: 'command', command, exit_only: true })
  const notice = await waitForNotice(session, 'exited with code 1')
  assert.match(notice, /^> error\[E0308\]: mismatched types\n> {2}--> src\/main\.rs:5:5$.*^> 20000$/ms)
  const [, search] = /watch_search (\{.*\})/.exec(notice)
  assert.match(await session.callTool('watch_search', JSON.parse(search)), /^> 5000\n> error\[E0308\].*context 20/ms)
})
