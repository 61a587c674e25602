// Whether any line or wake is lost or repeated when the host is killed repeatedly, also while its store fails.
import { runCrashRounds } from '../scripts/harness/scenarios/crash-rounds.mjs'
import { runFaultRounds } from '../scripts/harness/scenarios/fault-rounds.mjs'
import { runWaitRounds } from '../scripts/harness/scenarios/wait-rounds.mjs'

const ROUNDS = Number(process.env.CRASH_ROUNDS ?? 200)
const FAULT_ROUNDS = Number(process.env.FAULT_ROUNDS ?? ROUNDS)
const WAIT_ROUNDS = Number(process.env.WAIT_ROUNDS ?? ROUNDS)
const SEED = process.env.CRASH_SEED ?? 1

async function measureKills(report) {
  const result = await runCrashRounds({ rounds: ROUNDS, seed: SEED })
  const { lines, omittedCount, rotationCount, lost, repeated, errors } = result
  for (const error of errors) console.error(error)
  report.addFigure({
    name: `${ROUNDS} kills and ${rotationCount} rotations, seed ${SEED}`,
    measured: `${lost} lost, ${repeated} repeated`,
    baseline: `${lines} lines, ${omittedCount} of them omitted and counted`,
    target: '0 lost, 0 repeated',
    isMet: errors.length === 0,
  })
}

async function measureStoreFaults(report) {
  const { lines, lost, repeated, rerunCount, errors } = await runFaultRounds({ rounds: FAULT_ROUNDS, seed: SEED })
  for (const error of errors) console.error(error)
  report.addFigure({
    name: `${FAULT_ROUNDS} stops or kills with a locked store, a full disk or I/O errors, seed ${SEED}`,
    measured: `${lost} lost, ${repeated} repeated, ${rerunCount} run twice`,
    baseline: `${lines} lines, ${2 * FAULT_ROUNDS} commands, ${FAULT_ROUNDS} events`,
    target: '0 lost, 0 repeated, 0 run twice',
    isMet: errors.length === 0,
  })
}

async function measureWaits(report) {
  const { waitCount, lost, repeated, errors } = await runWaitRounds({ rounds: WAIT_ROUNDS, seed: SEED })
  for (const error of errors) console.error(error)
  report.addFigure({
    name: `${WAIT_ROUNDS} kills during \`wait_for\` calls with every kind of condition, seed ${SEED}`,
    measured: `${lost} wakes lost, ${repeated} repeated`,
    baseline: `${waitCount} waits`,
    target: '0 lost, 0 repeated',
    isMet: waitCount > 0 && errors.length === 0,
  })
}

export async function runBenchmark(report) {
  if (ROUNDS > 0) await measureKills(report)
  if (FAULT_ROUNDS > 0) await measureStoreFaults(report)
  if (WAIT_ROUNDS > 0) await measureWaits(report)
}
