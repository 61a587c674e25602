import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import { getNotices, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { startWait } from '../../scripts/harness/clients/waits.mjs'
import { startHost } from '../../scripts/harness/index.mjs'
import { extractText, isRuntimeContext } from '../../scripts/harness/model/messages-api.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

const HEADING = 'Your live watches and waits'

async function sendPrompt(session, text) {
  await session.sendPrompt(text)
  const request = await session.waitForRequest(text)
  await session.waitForIdle()
  return request
}

const countSnapshots = ({ messages }) => messages.flatMap(({ content }) => content).filter(isRuntimeContext).length

let host
before(async () => {
  host = await startHost({ profile: 'web' })
})

test('the context lists live watches and waits, survives compaction, and changes only with the list', async () => {
  const session = await host.createSession()
  assert.ok(!(await sendPrompt(session, `Padding. ${'x '.repeat(20_000)}`)).context.includes(HEADING))
  const job = await startWatch(session, { source: 'file', path: 'app.log', pattern: 'ERROR', note: '然后回滚' })
  const waits = [
    { wait_id: 'ci', expected_event: 'ci.*', match: { sha: 'abc' }, continuation: { next_action: 'merge' } },
  ]
  await session.callTool('relay_register_waits', { waits })
  const wait = await startWait(session, { conditions: [{ path: '.' }, { path: 'DONE' }], note: 'publish' })
  const listed = await sendPrompt(session, 'first question')
  assert.match(listed.context, new RegExp(`^- ${job}: file ".*app.log", pattern /ERROR/. Note: 然后回滚$`, 'm'))
  assert.match(listed.context, /^- wait "ci": event "ci\.\*", match \{"sha":"abc"\}\. Note: merge$/m)
  assert.ok(
    listed.context.includes(`- ${wait.job}: wait_for all: path . exists (met); path DONE exists. Note: publish`),
    listed.context,
  )

  appendWorkspaceFile(host, 'app.log', 'ERROR\n')
  await waitForNotice(session, 'ERROR')
  assert.equal(countSnapshots(await sendPrompt(session, 'second question')), countSnapshots(listed))

  assert.equal((await host.client.executeCommand(session.id, '/compact')).kind, 'success')
  const compacted = await sendPrompt(session, 'third question')
  assert.ok(!extractText(compacted.messages).includes('Watch armed'))
  assert.equal(compacted.context, listed.context)

  for (const id of [job, wait.job]) await session.callTool('job_kill', { job_id: id })
  await session.callTool('relay_cancel_waits')
  assert.ok(!(await sendPrompt(session, 'fourth question')).context.includes(HEADING))
})

test("a watch's note comes with its first notice and its last", async () => {
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'note.log', max_events: 3, note: 'then\npublish' })
  const hasNote = []
  for (const line of ['one', 'two', 'three']) {
    appendWorkspaceFile(host, 'note.log', `${line}\n`)
    hasNote.push((await waitForNotice(session, `> ${line}`)).includes('\nYour note: then'))
  }
  assert.deepEqual(hasNote, [true, false, true])
})

test('a fork is told once that it is not waiting', async () => {
  const forkSession = async ({ id }) => {
    const { sessionId } = await host.client.callMethod('session/fork', { request: { sessionId: id } })
    return host.getSession(sessionId)
  }
  const original = await host.createSession()
  await sendPrompt(original, 'before any watch')
  assert.deepEqual(getNotices(await sendPrompt(await forkSession(original), 'in the early fork')), [])

  await startWatch(original, { source: 'file', path: 'fork.log' })
  const fork = await forkSession(original)
  const request = await sendPrompt(fork, 'in the fork')
  assert.match(getNotices(request).join(), /This session is a fork.*will not wake you/)
  assert.ok(!request.context.includes(HEADING))
  assert.deepEqual(getNotices(await sendPrompt(fork, 'again')), [])
  appendWorkspaceFile(host, 'fork.log', 'line\n')
  await waitForNotice(original, 'line')
})
