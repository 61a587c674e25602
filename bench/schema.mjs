// What the bundle adds to every model request.
import { startHost } from '../scripts/harness/host/host.mjs'

const ROWS = ['dsh-watch', 'dsh-watch-events', 'dsh-watch-restart', 'dsh-watch-browser']
const [WATCH_TARGET_BYTES, WAIT_FOR_TARGET_BYTES, BUNDLE_TARGET_BYTES] = [3500, 1500, 13_000]

const countJsonBytes = (value) => Buffer.byteLength(JSON.stringify(value))

async function captureFirstRequest(patch) {
  await using host = await startHost({ profile: 'web', patch })
  const session = await host.createSession()
  await session.sendPrompt('Hello')
  return await session.waitForRequest('Hello')
}

export async function runBenchmark(report) {
  const [withBundle, withoutBundle] = await Promise.all(
    [[], ROWS.map((id) => ({ id, disabled: true }))].map(captureFirstRequest),
  )
  const countFixedBytes = ({ tools, system }) => countJsonBytes({ tools, system })
  const countToolBytes = (tool) => countJsonBytes(withBundle.tools.find(({ name }) => name === tool))
  for (const [name, bytes, target] of [
    ['Schema of `watch`', countToolBytes('watch'), WATCH_TARGET_BYTES],
    ['Schema of `wait_for`', countToolBytes('wait_for'), WAIT_FOR_TARGET_BYTES],
    [
      'All tools and prompt sections',
      countFixedBytes(withBundle) - countFixedBytes(withoutBundle),
      BUNDLE_TARGET_BYTES,
    ],
  ]) {
    const baseline = `the host's own ${countFixedBytes(withoutBundle)} bytes`
    report.addFigure({ name, measured: `${bytes} bytes`, baseline, target: `under ${target}`, isMet: bytes < target })
  }
}
