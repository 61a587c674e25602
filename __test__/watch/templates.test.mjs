import assert from 'node:assert/strict'
import { test } from 'node:test'
import { startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { startHost } from '../../scripts/harness/index.mjs'

test('an overflowing notice shows a rare error, and its ids and its search call work in watch_search', async () => {
  const session = await (await startHost()).createSession()
  const command = `seq -f 'ERROR request %g timed out' 2000; echo 'ERROR 磁盘3已满'; echo 'INFO idle'
    for user in ann bob cy dora eli flo; do echo "ERROR invalid user $user from 10.0.0.1"; done
    seq -f 'ERROR request %g timed out' 2000`
  const job_id = await startWatch(session, { source: 'command', command, pattern: 'ERROR', exit_only: true })
  const notice = await waitForNotice(session, 'code 0')
  assert.match(notice, /^> ERROR 磁盘3已满\n#\w{6}$/m)
  assert.match(notice, /^> ERROR request 1 timed out\n#\w{6} ×4000$/m)

  const [, template_id] = /user ann .*\n#(\w{6}) ×6$/m.exec(notice)
  const users = await session.callTool('watch_search', { job_id, template_id })
  assert.equal(users.match(/^> .*invalid user/gm).length, 6)
  const groups = await session.callTool('watch_search', JSON.parse(/watch_search (\{.*\})/.exec(notice)[1]))
  assert.match(groups, /4000/)
  assert.doesNotMatch(groups, /INFO idle/)
})
