import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import { parseNoticeLines, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { startHost } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

let host
before(async () => {
  host = await startHost()
})

async function startSessionWatch(args) {
  const session = await host.createSession()
  await startWatch(session, args)
  return session
}

test('`until` fires on a progress bar that never ends its line', async () => {
  const command = `for n in $(seq 9999); do
    [ $n -lt 15 ] && loss=0.$n || loss=nan
    printf '\\r%s%%|## | loss=%s' $n $loss; sleep 0.1
  done`
  const session = await startSessionWatch({ source: 'command', command, until: 'loss=nan' })
  assert.ok(parseNoticeLines(await waitForNotice(session)).includes('15%|## | loss=nan'))
})

test('lines that are redrawn with cursor-up give the last frame and every error', async () => {
  const command = `printf 'web 0%%\\ndb 0%%\\n'
  for n in $(seq 60); do
    [ $n = 30 ] && db='ERROR timeout' || db="db $n%"
    printf '\\033[2A\\033[Kweb %s%%\\n\\033[K%s\\n' $n "$db"; sleep 0.01
  done`
  const session = await startSessionWatch({ source: 'command', command, tty: true, exit_only: true })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session, 'code 0')), ['ERROR timeout', 'web 60%', 'db 60%'])
})

test('lines that end in a carriage return alone are all shown', async () => {
  const session = await startSessionWatch({ source: 'file', path: 'mac.log', pattern: 'ERROR' })
  appendWorkspaceFile(host, 'mac.log', 'ERROR 1\rok\rERROR 2\rERROR 3\r')
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), ['ERROR 1', 'ERROR 2', 'ERROR 3'])
})

test('matching frames are shown, or counted if they are those of a progress bar', async () => {
  const command = `seq -f 'refused from 10.0.0.%g' 12 | tr '\\n' '\\r'; seq -f 'copy %g%%' 100 | tr '\\n' '\\r'`
  const session = await startSessionWatch({ source: 'command', command, pattern: 'refused|copy', exit_only: true })
  const notice = await waitForNotice(session, 'code 0')
  const refusals = Array.from({ length: 12 }, (_, index) => `refused from 10.0.0.${index + 1}`)
  assert.deepEqual(parseNoticeLines(notice), [...refusals, 'copy 100%'])
  assert.match(notice, /\n\(99 earlier matches were overwritten by later frames\)/)
})

test('a UTF-8 line that is appended to a UTF-16 log is matched, and the notice names both encodings', async () => {
  appendWorkspaceFile(host, 'mixed.log', Buffer.from('\ufeffold\r\n', 'utf16le'))
  const session = await startSessionWatch({ source: 'file', path: 'mixed.log', pattern: 'ERROR' })
  appendWorkspaceFile(host, 'mixed.log', 'ERROR 磁盘已满\n')
  assert.match(await waitForNotice(session), /\n> ERROR 磁盘已满\nLines in UTF-8 were appended to text in UTF-16LE/)
})

test('`match` selects a named group above a threshold, and JSON by a field that the result checks', async () => {
  const command = `python3 -c 'for loss in (0.5, 12.5, 3): print(f"step loss={loss}")'`
  const pattern = 'loss=(?<loss>\\S+)'
  const session = await startSessionWatch({ command, pattern, match: { loss: { gt: 5 } } })
  assert.deepEqual(parseNoticeLines(await waitForNotice(session)), ['step loss=12.5'])

  appendWorkspaceFile(host, 'api.jsonl', '{"res":{"status":200}}\n')
  assert.match(await session.callTool('watch', { path: 'api.jsonl', match: { 'res.state': 500 } }), /res\.status/)
  await startWatch(session, { path: 'api.jsonl', match: { 'res.status': { gte: 500 } } })
  appendWorkspaceFile(host, 'api.jsonl', '{"res":{"status":499}}\n{"res":{"status":503}}\n')
  assert.deepEqual(parseNoticeLines(await waitForNotice(session, 'status')), ['{"res":{"status":503}}'])
})
