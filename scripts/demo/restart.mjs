import assert from 'node:assert/strict'
import { getLoggedNotices } from '../harness/clients/notices.mjs'
import { startHost } from '../harness/host/host.mjs'
import { BOOT_TIMEOUT_MS } from '../harness/util/time.mjs'

export const title = 'An agent restarts its own host, and continues its work'

/** Starts a web host, since a restart would break the tour's sdk client. */
export async function runDemo({ printStep }) {
  await using host = await startHost({ profile: 'web' })
  await host.client.handleApprovals(({ reason }) => {
    printStep('ask', reason)
    printStep('user', 'Allow once')
    return 'allowed-once'
  })
  const session = await host.createSession()
  const call = `dsh_restart ${JSON.stringify({ reason: 'Load the plugin that I have just installed' })}`
  printStep('call', call)
  await session.sendPrompt(`CALL ${call}`)

  await session.waitForRequest('RESTART-CONTINUE', { timeout: BOOT_TIMEOUT_MS })
  await session.waitForIdle()
  const messages = getLoggedNotices(await session.readEvents()).filter((text) => text.startsWith('RESTART-CONTINUE'))
  assert.equal(messages.length, 1)
  printStep('wake', messages[0])
  assert(messages[0].includes(`pid=${host.pid} `), 'The host did not keep its pid.')
  printStep('same', `The same pid, address (${host.client.origin}) and login as before`)
}
