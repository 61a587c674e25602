import assert from 'node:assert/strict'
import { startHost } from '../harness/host/host.mjs'
import { findFreePort } from '../harness/util/ports.mjs'
import { getTimeMs } from '../harness/util/time.mjs'

const BODY = '{"version":"1.4.0"}'

export const title = 'A POST to a callback URL wakes the agent that waits for it'

/** Starts its own host, because the tour's host does not listen on a port. */
export async function runDemo({ printStep }) {
  const config = { ingressListen: `127.0.0.1:${await findFreePort()}` }
  await using host = await startHost({ patch: [{ id: 'dsh-watch-events', config }] })
  const session = await host.createSession()
  const args = { waits: [{ expected_event: 'release.done', continuation: { next_action: 'Announce it.' } }] }
  printStep('wait', `relay_register_waits ${JSON.stringify(args)}`)
  const { text, isError } = await session.callToolDetailed('relay_register_waits', args)
  assert(!isError, text)
  printStep('', text)

  const [{ callback_url: url }] = JSON.parse(text).waits
  const postCallback = () => fetch(url, { method: 'POST', body: BODY })
  printStep('post', `POST ${url} ${BODY}`)
  const postedAt = getTimeMs()
  assert.equal((await postCallback()).status, 200)
  const wake = await session.waitForRequest('event_json: ')
  printStep('wake', wake.text)
  printStep('took', `${Math.round(wake.at - postedAt)} ms from the POST to the model request`)

  const { deliveries, message } = await (await postCallback()).json()
  assert.deepEqual(deliveries, [], 'A POST was delivered after its wait had ended.')
  printStep('again', message)
}
