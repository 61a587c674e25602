import assert from 'node:assert/strict'
import { getLoggedNotices, parseNoticeLines, startWatch, waitForNotice } from '../harness/clients/notices.mjs'
import { startHost } from '../harness/host/host.mjs'
import { appendWorkspaceFile } from '../harness/util/workspace.mjs'

const ERROR_LINE = 'ERROR disk full on /data'

export const title = 'A watch survives kill -9, and misses nothing'

/** Starts its own hosts, because it kills one and the tour's host is shared. */
export async function runDemo({ printStep }) {
  let host = await startHost()
  try {
    const originalSession = await host.createSession()
    const args = { source: 'file', path: 'app.log', pattern: 'ERROR' }
    appendWorkspaceFile(host, 'app.log', '')
    printStep('arm', `watch ${JSON.stringify(args)}`)
    await startWatch(originalSession, args)

    printStep('kill', `kill -9 ${host.pid}`)
    await host.kill('SIGKILL')
    printStep('write', `${ERROR_LINE} (while the host is down)`)
    appendWorkspaceFile(host, 'app.log', `${ERROR_LINE}\n`)

    printStep('boot', 'dsh starts again, and its client resumes the session')
    host = await startHost({ root: host.root })
    const resumedSession = await host.getSession(originalSession.id).resume()
    printStep('wake', await waitForNotice(resumedSession, ERROR_LINE))

    await resumedSession.waitForIdle()
    await host.stop()
    assert.deepEqual(parseNoticeLines(...getLoggedNotices(await resumedSession.readEvents())), [ERROR_LINE])
    printStep('log', "The session's log has that line once")
  } finally {
    await host.stop()
  }
}
