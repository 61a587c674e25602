// The size of the message that delivers a small event.

import { runCli } from '../scripts/harness/clients/cli.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'

const EVENT = '{"type":"ci.passed","run":{"id":42}}'
const TARGET_BYTES = 400
const WAIT = { expected_event: 'ci.*', match: { 'run.id': 42 }, timeout_s: 3600 }
/** `baselineBytes` is the size of the same message in 0.3.0. */
const CASES = [
  { name: 'a wait without notes', wait: WAIT, baselineBytes: 870 },
  { name: 'a 7-byte `next_action`', wait: { ...WAIT, continuation: { next_action: 'Deploy.' } }, baselineBytes: 1010 },
]

export async function runBenchmark(report) {
  await using host = await startHost({ profile: 'web' })
  for (const { name, wait, baselineBytes } of CASES) {
    const session = await host.createSession()
    await session.callTool('relay_register_waits', { waits: [wait] })
    await runCli(host, ['emit', 'ci.passed', '--data', EVENT])
    const { blocks } = await session.waitForRequest('event_json: ')
    const bytes = Buffer.byteLength(blocks.find(({ text }) => text?.startsWith('[RELAY')).text)
    report.addFigure({
      name: `Message for a ${EVENT.length}-byte event, ${name}`,
      measured: `${bytes} bytes`,
      baseline: `0.3.0: ${baselineBytes} bytes`,
      target: `under ${TARGET_BYTES}`,
      isMet: bytes < TARGET_BYTES,
    })
  }
}
