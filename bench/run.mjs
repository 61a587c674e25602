// npm run bench [-- name…]; docs/performance.md gives each figure's method.
import { parseArguments, selectByName } from '../scripts/lib/arguments.mjs'
import { setUpProject } from '../scripts/setup/index.mjs'
import { ensureSystemPackages } from '../scripts/setup/system-packages.mjs'

const BENCHMARKS = [
  'latency',
  'file',
  'command',
  'flood',
  'idle',
  'schema',
  'templates',
  'novelty',
  'day',
  'failures',
  'search',
  'match',
  'goal',
  'durability',
  'store',
  'glob',
  'crash',
  'restart',
  'events',
  'pull',
  'senders',
  'event-cost',
  'wait-for',
  'browser',
  'page',
  'inputs',
  'scale',
  'footprint',
  'secrets',
]

const { debug, names } = parseArguments()
const selected = selectByName(names.length > 0 ? [...BENCHMARKS, 'soak'] : BENCHMARKS, names)
ensureSystemPackages('ripgrep', 'ps')
setUpProject({ debug })

const { Report } = await import('./support/report.mjs')
const report = new Report()

async function runByName(name) {
  console.error(`Measuring ${name}…`)
  try {
    const { runBenchmark } = await import(`./${name}.mjs`)
    await runBenchmark(report)
  } catch (error) {
    console.error(error)
    report.addFailure(name)
    process.exitCode = 1
  }
}

for (const name of selected) await runByName(name)
if (report.hasLoads) await runByName('bare-host')
// Exits explicitly, because a failed benchmark may have left its load generator running.
process.stdout.write(`\n${report.toMarkdown({ debug })}\n`, () => process.exit())
