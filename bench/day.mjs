// What a day of a noisy log costs with the log-triage recipe, and which of its new errors the agent is shown.
import { readFileSync, writeFileSync } from 'node:fs'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { resolveProjectPath } from '../scripts/lib/project.mjs'
import { generateProductionDay } from './support/production-day.mjs'
import { withSubject } from './support/subject.mjs'

const SEED = Number(process.env.BENCH_DAY_SEED ?? 1)
const WAKE_TARGET = 40
const BYTE_TARGET = 70_000
const FLAGS_BY_RECIPE_KEY = {
  pattern: '--pattern',
  exclude: '--exclude',
  wake_on: '--wake-on',
  maxConsecutiveWakes: '--max-consecutive-wakes',
  wakeRefillMs: '--wake-refill-ms',
}

function readRecipeFlags() {
  const recipe = readFileSync(resolveProjectPath('recipes', 'log-triage', 'cordis.patch.yml'), 'utf8')
  const readValue = (key) => new RegExp(`^ +${key}: '?(.*?)'?$`, 'm').exec(recipe)[1]
  return Object.fromEntries(Object.entries(FLAGS_BY_RECIPE_KEY).map(([key, flag]) => [flag, readValue(key)]))
}

async function replayDay(host, flags, markers) {
  const args = ['try', 'app.log', '--replay', '--json', ...Object.entries(flags).flat()]
  const { json } = await runCli(host, args)
  if (json.error) throw new Error(json.error)
  const shownCount = markers.filter((marker) => json.notices.some(({ text }) => text.includes(marker))).length
  return { ...json, shownCount }
}

export async function runBenchmark(report) {
  const { baseline, day, markers } = generateProductionDay(SEED)
  const flags = readRecipeFlags()
  const [recipe, everyMatch] = await withSubject(async (subject) => {
    writeFileSync(subject.resolvePath('baseline.log'), baseline)
    writeFileSync(subject.resolvePath('app.log'), day)
    const variants = [
      { ...flags, '--baseline': 'baseline.log' },
      { ...flags, '--wake-on': 'match' },
    ]
    return await Promise.all(variants.map((variant) => replayDay(subject.host, variant, markers)))
  })
  const formatCost = ({ wakes, bytes }) => `${wakes}; ${Math.round(bytes / 1000)} kB`
  report.addFigure({
    name: `A simulated day of ${recipe.lines.toLocaleString('en')} lines: wakes; bytes of notices`,
    measured: formatCost(recipe),
    baseline: `wake_on "match": ${formatCost(everyMatch)}`,
    target: formatCost({ wakes: WAKE_TARGET, bytes: BYTE_TARGET }),
    isMet: recipe.wakes <= WAKE_TARGET && recipe.bytes <= BYTE_TARGET,
  })
  const formatShown = (count) => `${count} of ${markers.length}`
  report.addFigure({
    name: 'New errors shown on that day, those inside its storm included',
    measured: formatShown(recipe.shownCount),
    baseline: `wake_on "match": ${formatShown(everyMatch.shownCount)}`,
    target: formatShown(markers.length),
    isMet: recipe.shownCount === markers.length,
  })
}
