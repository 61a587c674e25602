// Kills a host repeatedly while `wait_for` calls are made and their conditions become true, then counts the wakes.
import { setTimeout as sleep } from 'node:timers/promises'
import { getLoggedNotices, getNotices } from '../clients/notices.mjs'
import { readStoredEvents } from '../clients/session-log.mjs'
import { startWait } from '../clients/waits.mjs'
import { startHost } from '../host/host.mjs'
import { getScriptedReply } from '../model/model.mjs'
import { BOOT_TIMEOUT_MS, waitUntil } from '../util/time.mjs'
import { TargetFactory } from './conditions.mjs'
import { createSeededRandom } from './crash-rounds.mjs'

/** With up to two bash jobs each, this stays below the host's limit of jobs per session. */
const MAX_LIVE_WAITS = 3
const MAX_CONDITIONS = 2
const MAX_KILL_DELAY_MS = 1500
const MAX_STEP_DELAY_MS = 60

const TARGET_CREATORS = [
  (factory, host) => factory.createPath(host),
  (factory, host) => factory.createCommand(host),
  (factory) => factory.createPort(),
  (factory) => factory.createUrl(),
  (factory) => factory.createPid(),
  (factory, host, session) => factory.createJob(host, session),
  (factory) => factory.createEvent(),
  () => ({ condition: { after_s: 2 }, satisfy() {} }),
]

/** One session's waits, across the hosts that load it. */
class WaitWorkload {
  /** `{note, isAcknowledged}` of each call. A call that a kill interrupted may or may not have started its wait. */
  waits = []
  #unsatisfiedTargets = []
  #notices = []
  #createdTargetCount = 0
  #factory
  #random

  constructor(factory, random) {
    this.#factory = factory
    this.#random = random
  }

  /** Records the notices in a model request. */
  recordRequest(request) {
    this.#notices.push(...getNotices(request))
  }

  /** The acknowledged waits whose notice no model has received. */
  listLiveWaits() {
    return this.waits.filter(
      ({ note, isAcknowledged }) => isAcknowledged && !this.#notices.some((text) => text.includes(note)),
    )
  }

  /** Starts waits and satisfies conditions until `signal` is aborted. */
  async run(host, session, signal) {
    await session.resume()
    while (!signal.aborted) {
      if (this.listLiveWaits().length < MAX_LIVE_WAITS) await this.#startRandomWait(host, session)
      await sleep(this.#random() * MAX_STEP_DELAY_MS)
      if (!signal.aborted) await this.satisfyTargets(0.3)
    }
  }

  /** Satisfies each remaining target with `probability`. An event that is not acknowledged is posted again later. */
  async satisfyTargets(probability) {
    for (const target of this.#unsatisfiedTargets.splice(0)) {
      const isSatisfied =
        this.#random() < probability &&
        (await Promise.try(target.satisfy).then(
          () => true,
          () => false,
        ))
      if (!isSatisfied) this.#unsatisfiedTargets.push(target)
    }
  }

  async #startRandomWait(host, session) {
    const targets = []
    for (let remaining = Math.ceil(this.#random() * MAX_CONDITIONS); remaining > 0; remaining--) {
      const createTarget = TARGET_CREATORS[this.#createdTargetCount++ % TARGET_CREATORS.length]
      targets.push(await createTarget(this.#factory, host, session))
    }
    const wait = { note: `wait number ${this.waits.length}.`, isAcknowledged: false }
    this.waits.push(wait)
    const args = {
      conditions: targets.map(({ condition }) => condition),
      mode: this.#random() < 0.3 ? 'any' : 'all',
      note: wait.note,
    }
    try {
      await Promise.race([
        startWait(session, args),
        host.exited.then(() => Promise.reject(new Error('The host has exited.'))),
      ])
      wait.isAcknowledged = true
    } finally {
      this.#unsatisfiedTargets.push(...targets)
    }
  }
}

/** Resolves to `{waitCount, lost, repeated, errors}`. `seed` determines the random draws, but not the host's progress. */
export async function runWaitRounds({ rounds, seed }) {
  using factory = await TargetFactory.start()
  const random = createSeededRandom(seed)
  const workload = new WaitWorkload(factory, createSeededRandom(`${seed} workload`))
  function respond(request) {
    workload.recordRequest(request)
    // A prompt that a kill left unanswered precedes the new one, whose caller would be given the old call's result.
    return getScriptedReply({ blocks: request.blocks.toReversed() })
  }
  const options = { patch: [factory.eventsRow], respond }
  let host = await startHost(options)
  try {
    const session = await host.createSession()
    await session.callTool('job_list')
    await host.stop()
    host = await startHost({ ...options, root: host.root })

    for (let round = 0; round < rounds; round++) {
      const controller = new AbortController()
      const running = workload.run(host, host.getSession(session.id), controller.signal)
      // The race also handles the rejection that the kill causes later.
      await Promise.race([running, waitForKillPoint(workload, round % 2 === 0, random())])
      controller.abort()
      const { signal } = await host.kill('SIGKILL')
      if (signal !== 'SIGKILL')
        throw new Error(`The host exited before the kill in round ${round}:\n${host.getStderr()}`)
      await workload.satisfyTargets(0.3)
      host = await startHost({ ...options, root: host.root })
    }

    // No prompt is sent from here on, so each remaining notice has to wake the agent.
    const resumed = await host.getSession(session.id).resume()
    const hasNoLiveWait = () => workload.satisfyTargets(1).then(() => workload.listLiveWaits().length === 0)
    // The audit below reports the waits that are still live after the timeout.
    await waitUntil(hasNoLiveWait, { timeout: BOOT_TIMEOUT_MS }).catch(() => {})
    await resumed.waitForIdle()
    await host.stop()
    return auditWakes(workload.waits, getLoggedNotices(readStoredEvents(host.home, session.id)))
  } finally {
    await host.kill()
  }
}

/** Waits until a random time after the boot, or after the round's first new wait, so that a slow host makes progress. */
async function waitForKillPoint({ waits }, isAfterWait, fraction) {
  const earlierCount = waits.length
  const hasNewWait = () => waits.slice(earlierCount).some(({ isAcknowledged }) => isAcknowledged)
  if (isAfterWait) await waitUntil(hasNewWait, { timeout: BOOT_TIMEOUT_MS })
  await sleep(fraction * MAX_KILL_DELAY_MS)
}

function auditWakes(waits, notices) {
  const log = notices.join('\n')
  const counted = waits.map((wait) => ({ ...wait, wakeCount: log.split(wait.note).length - 1 }))
  const lost = counted.filter(({ isAcknowledged, wakeCount }) => isAcknowledged && wakeCount === 0)
  const repeated = counted.filter(({ wakeCount }) => wakeCount > 1)
  return {
    waitCount: waits.filter(({ isAcknowledged }) => isAcknowledged).length,
    lost: lost.length,
    repeated: repeated.length,
    errors: [...lost, ...repeated].map(({ note, wakeCount }) => `"${note}" is in ${wakeCount} notices, expected 1`),
  }
}
