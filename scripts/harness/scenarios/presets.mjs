// Checks that a sender works from only a `kind` and a `secret`. The tests and the benchmark share it.
import assert from 'node:assert/strict'
import { registerWaits, waitForDeliveries } from '../clients/deliveries.mjs'
import { PRESETS } from '../senders/presets.mjs'

export const PRESET_KINDS = Object.keys(PRESETS)

/** A secret in the form that Standard Webhooks requires, which every other sender takes as plain text. */
export const createSecret = (name) => `whsec_${btoa(`the secret of ${name}`.padEnd(33, '.'))}`

/** The `sources` config: one source for each preset, named by its kind. */
export const PRESET_SOURCES = Object.fromEntries(
  PRESET_KINDS.map((kind) => [kind, { kind, secret: createSecret(kind) }]),
)

/**
 * Sends a handshake, an event with a wrong secret, event 1, its resend and event 2 to a web host that has
 * `PRESET_SOURCES`. Throws unless the model receives exactly events 1 and 2, each with its summary.
 */
export async function checkPreset(host, kind) {
  const { type, getSummaryPattern, createRequest, createHandshake, checkHandshake } = PRESETS[kind]
  const { secret } = PRESET_SOURCES[kind]
  async function sendRequest(request, expectedStatus) {
    const response = await fetch(`${host.client.origin}/api/relay/events/${kind}`, { method: 'POST', ...request })
    const text = await response.clone().text()
    assert.equal(response.status, expectedStatus, `${kind} got HTTP ${response.status}, not ${expectedStatus}: ${text}`)
    return response
  }
  const session = await host.createSession()
  await registerWaits(session, { expected_event: `${kind}*`, repeat: true })

  if (createHandshake) {
    const response = await sendRequest(await createHandshake(secret), 200)
    await checkHandshake?.(response)
  }
  await sendRequest(await createRequest(createSecret('another sender'), 3, false), 403)
  await sendRequest(await createRequest(secret, 1, false), 200)
  await sendRequest(await createRequest(secret, 1, true), 200)
  await sendRequest(await createRequest(secret, 2, false), 200)

  // Deliveries are in order, so one for the handshake, the refused event or the resend would precede event 2.
  const deliveries = await waitForDeliveries(session, 2)
  assert.deepEqual(
    deliveries.map((delivery) => delivery.type),
    [`${kind}.${type}`, `${kind}.${type}`],
  )
  for (const [index, { summary }] of deliveries.entries()) assert.match(summary, getSummaryPattern(index + 1))
  assert.ok(!JSON.stringify(session.requests).includes(secret), `The model received the secret of ${kind}.`)
}
