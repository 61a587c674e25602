import assert from 'node:assert/strict'
import { renameSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { getSessionNotices, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

const formatLines = (count, formatLine) =>
  Array.from({ length: count }, (_, index) => `${formatLine(index)}\n`).join('')
const formatTimeouts = (count) => formatLines(count, (index) => `ERROR request ${index} timed out`)

test('new templates wake past the daily limit, and what wake_on new has learnt survives kill -9', async () => {
  const config = { maxConsecutiveWakes: 99, maxWakesPerDay: 1, maxNoticeBytes: 1024 }
  const first = await startHost({ profile: 'web', config })
  const sessions = await Promise.all([1, 2, 3].map(() => first.createSession()))
  const [session, globSession, matchSession] = sessions
  appendWorkspaceFile(first, 'app.log', `INFO started\n${formatTimeouts(3)}`)
  const call = { source: 'file', pattern: 'ERROR', wake_on: 'new' }
  assert.match(
    await session.callTool('watch', { ...call, path: 'app.log' }),
    /Baseline: 1 known template\(s\), from 3 match\(es\) in 4 existing line\(s\)/,
  )
  appendWorkspaceFile(first, 'app.log', `${formatTimeouts(2)}ERROR disk full\n`)
  assert.match(
    await waitForNotice(session, 'disk full'),
    /^> ERROR disk full\n#\w{6} new\nKnown.*\n> ERROR request 0 .*\n#\w{6} ×2$/m,
  )
  appendWorkspaceFile(first, 'app.log', formatTimeouts(5000))
  assert.match(await waitForNotice(session, 'timed out'), /^#\w{6} ×\d+ rate jumped from /m)

  appendWorkspaceFile(first, 'a.txt', 'ERROR cache is cold\n')
  await startWatch(globSession, { ...call, path: '*.txt' })
  const newLines = formatLines(40, (index) => `ERROR worker exited with code ${index}`)
  appendWorkspaceFile(first, 'b.txt', `ERROR cache is cold\n${newLines}`)
  await waitForNotice(globSession, 'code 39\n')
  assert.equal(
    getSessionNotices(globSession)
      .join('\n')
      .match(/^#\w{6} new$/gm).length,
    40,
  )

  await startWatch(matchSession, { source: 'file', path: 'plain.log' })
  for (const line of ['ERROR disk full', 'ERROR queue is stuck']) {
    appendWorkspaceFile(first, 'plain.log', `${line}\n`)
    await waitForNotice(matchSession, line)
    await matchSession.waitForIdle()
  }

  await Promise.all(sessions.map((each) => each.waitForIdle()))
  await waitUntil(() => queryStore(first, 'web', 'SELECT 1 FROM sessions WHERE unanswered').length === 0)
  await first.kill()
  renameSync(join(first.workspace, 'app.log'), join(first.workspace, 'app.log.1'))
  appendWorkspaceFile(first, 'app.log', `ERROR disk full\n${formatTimeouts(1)}ERROR queue is stuck\n`)
  const second = await startHost({ profile: 'web', root: first.root, config })
  const notice = await waitForNotice(second.getSession(session.id), 'queue is stuck')
  assert.deepEqual(notice.match(/^> .*(?=\n#\w{6} new$)/gm), ['> ERROR queue is stuck'])
})
