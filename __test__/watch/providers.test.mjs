// Custom shell and file system providers.
import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import {
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile, buildFileWaitCommand } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const config = { maxConsecutiveWakes: 1000 }

let host
/** A session that armed its watches under the stock providers. */
let storedSessionId
before(async () => {
  const stockHost = await startHost({ config })
  const session = await stockHost.createSession()
  await startWatch(session, { source: 'file', path: 'private.log', label: 'path' })
  await startWatch(session, { source: 'file', path: '*.log', label: 'glob' })
  await startWatch(session, { source: 'command', command: 'printenv CONTAINER; sleep 600', persist: true })
  await stockHost.stop()
  storedSessionId = session.id
  appendWorkspaceFile(stockHost, 'private.log', 'TOKEN\n')
  const patch = ['bash-sandbox', 'fs-sandbox'].map((id) => ({ id, disabled: true }))
  host = await startHost({
    root: stockHost.root,
    config,
    patch,
    plugins: ['custom-shell', 'custom-fs'].map(getPluginUrl),
  })
})

async function watchCommand(command, args) {
  const session = await host.createSession()
  return { session, job: await startWatch(session, { source: 'command', command, ...args }) }
}

test('a resumed command goes through the provider, and resumed file watches are paused', async () => {
  const session = await host.getSession(storedSessionId).resume()
  await waitUntil(
    () => getSessionNotices(session).filter((notice) => /Paused.*custom provider/.test(notice)).length === 2,
  )
  await waitUntil(() => parseNoticeLines(...getSessionNotices(session)).length > 0)
  assert.deepEqual(parseNoticeLines(...getSessionNotices(session)), [session.id])
})

test('a file that `read` refuses cannot be watched by its path or by a glob', async () => {
  const session = await host.createSession()
  assert.equal(await session.callTool('read', { file_path: 'private.log' }), 'Error: refused by the provider')
  for (const path of ['private.log', '*.log']) {
    assert.match(
      await session.callTool('watch', { source: 'file', path, from: 'start' }),
      /^Error: .*provider.*tail -F/,
    )
  }
})

test("a command has the provider's sandbox, its policy and the agent as initiator", async () => {
  const { session } = await watchCommand(`echo $CONTAINER $DSH_SESSION_ID; touch ${host.home}/escaped`, {
    exit_only: true,
  })
  const notice = await waitForNotice(session, 'code 1')
  assert.equal(parseNoticeLines(notice)[0], `${session.id} ${session.id}`)
  assert.match(notice, /\n\[sandbox: file access denied under workspace-write mode\]/)
  const result = await session.callTool('watch', { source: 'command', command: 'echo $CONTAINER', every_s: 3600 })
  assert.deepEqual(parseNoticeLines(result), [session.id])
  assert.match(await waitForNotice((await watchCommand('echo forbidden')).session), /start: refused by the provider/)
})

test('a character that is split between reads arrives whole, and job_kill ends the command', async () => {
  const command = `printf 'first\\n\\xe9\\x94'; ${buildFileWaitCommand('rest')}; printf '\\x99\\n'; sleep 609`
  const { session, job } = await watchCommand(command)
  await waitForNotice(session, 'first')
  appendWorkspaceFile(host, 'rest', '')
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), ['错'])
  await session.callTool('job_kill', { job_id: job })
  await waitUntil(() => host.listProcesses().every(({ command }) => !command.includes('sleep 609')))
})

test('output that the provider dropped is reported', async () => {
  const { session } = await watchCommand('seq 1000000 >&2', { pattern: '^none$' })
  assert.match(await waitForNotice(session), /The shell provider dropped some output/)
})

test('`tty` and `encoding` are refused with what to do', async () => {
  await assert.rejects(watchCommand('true', { tty: true }), /no terminal; remove `tty`/)
  await assert.rejects(watchCommand('true', { encoding: 'gbk' }), /remove `encoding`/)
})
