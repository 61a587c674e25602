// How many senders work from only a `kind` and a `secret`.
import { startHost } from '../scripts/harness/host/host.mjs'
import { checkPreset, PRESET_KINDS, PRESET_SOURCES } from '../scripts/harness/scenarios/presets.mjs'

const TARGET_COUNT = 13

export async function runBenchmark(report) {
  const patch = [{ id: 'dsh-watch-events', config: { sources: PRESET_SOURCES } }]
  await using host = await startHost({ profile: 'web', patch })
  const failedKinds = []
  for (const kind of PRESET_KINDS) {
    await checkPreset(host, kind).catch((error) => {
      console.error(error)
      failedKinds.push(kind)
    })
  }
  const workingCount = PRESET_KINDS.length - failedKinds.length
  report.addFigure({
    name: 'Senders that work from a `kind` and a `secret`',
    measured: failedKinds.length > 0 ? `${workingCount} (not ${failedKinds.join(', ')})` : String(workingCount),
    baseline: '2 in 0.3.0',
    target: String(TARGET_COUNT),
    isMet: workingCount >= TARGET_COUNT,
  })
}
