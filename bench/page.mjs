// The web page's requests and the command line, on a store of a million events.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { getStorePath } from '../scripts/harness/clients/store.mjs'
import { callPageApi } from '../scripts/harness/clients/ui.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { copyNewestEvent } from './support/copy-event.mjs'
import { formatMs } from './support/report.mjs'
import { computeMedian, measureDurations } from './support/statistics.mjs'

const EVENTS = 1_000_000
const WAITS = 10_000
const TARGET_MS = 50

/** The median duration of 11 calls, and the first call's. */
async function measureCalls(call) {
  const times = await measureDurations(11, call)
  return { medianMs: computeMedian(times), text: `${formatMs(computeMedian(times))} (first ${formatMs(times[0])})` }
}

async function fillStore(host) {
  for (let first = 0; first < WAITS; first += 1000) {
    const waits = Array.from({ length: 1000 }, (_, id) => ({
      expected_event: 'ci',
      match: { id: first + id },
      lookback_s: 0,
    }))
    await (await host.createSession()).callTool('relay_register_waits', { waits })
  }
  await runCli(host, ['emit', 'rare'])
  await runCli(host, ['emit', 'ci', 'id=none', '--id', 'first'])
  await copyNewestEvent(getStorePath(host, 'web'), EVENTS - 2)
}

export async function runBenchmark(report) {
  await using host = await startHost({ profile: 'web' })
  await fillStore(host)
  const floor = await measureCalls(() => callPageApi(host, { type: 'approval', session: '', call: '' }))
  const buildEventsRequest = (query) => ({ type: 'events', query })
  for (const [name, apiRequest] of Object.entries({
    'the newest page': buildEventsRequest({}),
    'a page from the middle': buildEventsRequest({ before: EVENTS / 2, search: 'ci', filter: 'unmatched' }),
    'the oldest event, by its type': buildEventsRequest({ search: 'rare' }),
    "the oldest event, by its sender's id": buildEventsRequest({ search: 'first' }),
    'a filter that finds nothing': buildEventsRequest({ filter: 'matched' }),
    'why one was unmatched': { type: 'event', seq: EVENTS },
    'a page of waits': { type: 'waits' },
  })) {
    const { medianMs, text } = await measureCalls(() => callPageApi(host, apiRequest))
    const figure = {
      measured: text,
      baseline: `an empty request ${formatMs(floor.medianMs)}`,
      target: `${TARGET_MS} ms`,
    }
    report.addFigure({ name: `A million events: ${name}`, ...figure, isMet: medianMs < TARGET_MS })
  }
  writeFileSync(join(host.workspace, 'small.log'), 'ERROR\n')
  const startup = await measureCalls(() => runCli(host, ['--version']))
  for (const verb of [['status'], ['emit', 'ping'], ['try', 'small.log'], ['doctor']]) {
    const { text } = await measureCalls(async () => {
      const { code, stdout, stderr } = await runCli(host, verb)
      if (code !== 0) throw new Error(stdout + stderr)
    })
    report.addFigure({
      name: `A million events: \`dsh-watch ${verb[0]}\``,
      measured: text,
      baseline: `\`--version\` ${formatMs(startup.medianMs)}`,
    })
  }
}
