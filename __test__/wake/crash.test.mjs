import assert from 'node:assert/strict'
import { test } from 'node:test'
import { runCrashRounds } from '../../scripts/harness/scenarios/crash-rounds.mjs'

test('through kill -9 and rotation, every line is shown or counted in the session log exactly once', async () => {
  const { errors, rotationCount } = await runCrashRounds({ rounds: 5, seed: process.env.CRASH_SEED ?? 1 })
  assert.deepEqual(errors, [])
  assert.ok(rotationCount > 0)
})
