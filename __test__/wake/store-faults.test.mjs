import assert from 'node:assert/strict'
import { test } from 'node:test'
import { canRunFaultRounds, runFaultRounds } from '../../scripts/harness/scenarios/fault-rounds.mjs'

const skip = !canRunFaultRounds() && 'this machine has no user namespaces'

test('through a lock, a full disk and I/O errors, nothing is lost, repeated or run twice', { skip }, async () => {
  const { errors, lines } = await runFaultRounds({ rounds: 3, seed: process.env.CRASH_SEED ?? 1 })
  assert.deepEqual(errors, [])
  assert.ok(lines > 3)
})
