import assert from 'node:assert/strict'
import { test } from 'node:test'
import { sendEventsWithKills, TickDaemon } from '../../scripts/harness/scenarios/event-rounds.mjs'
import '../../scripts/harness/index.mjs'

const EVENT_COUNT = 2000

test('through kill -9, every acknowledged event reaches its session exactly once', async (t) => {
  const daemon = await TickDaemon.start()
  t.after(() => daemon.stop())
  const kills = Number(process.env.CRASH_ROUNDS ?? 4)
  await sendEventsWithKills(daemon, { events: EVENT_COUNT, kills, seed: process.env.CRASH_SEED ?? 1 })
  assert.ok(daemon.retryCount > 0)

  const deliveryCounts = Array(EVENT_COUNT).fill(0)
  for (const number of await daemon.stopAndReadNumbers()) deliveryCounts[number]++
  const errors = deliveryCounts.flatMap((count, number) => (count === 1 ? [] : `event ${number} came ${count} times`))
  assert.deepEqual(errors, [])
})

test('20 concurrent posts of one id give one delivery', async (t) => {
  const daemon = await TickDaemon.start()
  t.after(() => daemon.stop())
  const receipts = await Promise.all(Array.from({ length: 20 }, () => daemon.sendEvent(7)))
  assert.equal(receipts.filter(({ duplicate }) => !duplicate).length, 1)
  assert.equal(new Set(receipts.map(({ event_id: id }) => id)).size, 1)
  assert.deepEqual(await daemon.stopAndReadNumbers(), [7])
})
