import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { rmSync } from 'node:fs'
import { connect } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { startHost } from '../../scripts/harness/host/host.mjs'
import { createTempDirectory } from '../../scripts/harness/util/scratch.mjs'
import { getTimeMs } from '../../scripts/harness/util/time.mjs'
import { computeMedian, repeatSerially } from './statistics.mjs'

const WARM_UP_WAKES = 10
const FLOOR_WAKES = 11
const REQUEST_TIMEOUT_MS = 60_000

/** A fresh host with the probe plugin and one agent: the system under test. */
class Subject {
  /** `{p99Ms, maxMs, extraBytes}` over all `runMetered` calls so far. */
  load
  #probe
  #responses

  constructor(host, session, probe) {
    this.host = host
    this.session = session
    this.#probe = probe
    this.#responses = createInterface({ input: probe })[Symbol.asyncIterator]()
  }

  resolvePath(name) {
    return join(this.host.workspace, name)
  }

  async startWatch(args) {
    const { text, isError } = await this.session.callToolDetailed('watch', { max_events: 0, ...args })
    if (isError) throw new Error(text)
  }

  /** Resolves to the time at which the model received `text`. */
  async waitForRequestTime(text, session = this.session) {
    const { at } = await session.waitForRequest(text, { timeout: REQUEST_TIMEOUT_MS })
    return at
  }

  /** Wakes the agent without the plugin. Resolves to the milliseconds from `followup` to the model request. */
  async wakeDirectly(padding = '', session = this.session) {
    const marker = randomUUID()
    const calledAt = BigInt(await this.#sendCommand('wakeAgent', { sessionId: session.id, text: marker + padding }))
    const startedAt = getTimeMs() - Number(process.hrtime.bigint() - calledAt) / 1e6
    return this.measureWake(marker, startedAt, session)
  }

  /** Resolves, once the agent is idle again, to the milliseconds from `startedAt` until the model received `text`. */
  async measureWake(text, startedAt, session = this.session) {
    const durationMs = (await this.waitForRequestTime(text, session)) - startedAt
    await session.waitForIdle()
    return durationMs
  }

  async measureFloor() {
    return computeMedian(await repeatSerially(FLOOR_WAKES, () => this.wakeDirectly()))
  }

  /** Runs `work` while the probe samples the host. */
  async runMetered(work) {
    await this.#sendCommand('resumeMeter')
    const result = await work()
    this.load = await this.#sendCommand('pauseMeter')
    // The next run may end with the same line, which would be delayed as a duplicate without a user message.
    await this.session.callTool('job_list')
    return result
  }

  /** Has the host read `bytes` from a child's pipe through a Node stream, and discard them. */
  drainPipe(bytes) {
    return this.#sendCommand('drainPipe', { bytes })
  }

  /** Grows the session's log by `bytes`, with entries that no model request carries. */
  padLog(bytes) {
    return this.#sendCommand('padLog', { sessionId: this.session.id, bytes })
  }

  readMemoryUsage() {
    return this.#sendCommand('readMemoryUsage')
  }

  /** Loads rows that the profile has disabled. Resolves to the milliseconds that it took. */
  loadRows(modules) {
    return this.#sendCommand('loadRows', { modules })
  }

  /** Resolves to the percentage of one core that the host uses over `windowMs`, after a delay of `warmUpMs`. */
  async measureCpuPercent(warmUpMs, windowMs) {
    await sleep(warmUpMs)
    const before = await this.#sendCommand('readCpuUsage')
    await sleep(windowMs)
    const after = await this.#sendCommand('readCpuUsage')
    return (100 * (after.usedMs - before.usedMs)) / (after.elapsedMs - before.elapsedMs)
  }

  async #sendCommand(command, args) {
    this.#probe.write(`${JSON.stringify({ command, args })}\n`)
    const { value, done } = await this.#responses.next()
    if (done) throw new Error(`The host has exited:\n${this.host.getStderr()}`)
    return JSON.parse(value)
  }
}

/** Calls `use` with a new host, so that no measurement benefits from memory that an earlier one allocated. */
export async function withSubject(use, { plugins = [], ...options } = {}) {
  const socket = join(createTempDirectory('probe'), 'socket')
  const host = await startHost({
    config: { maxConsecutiveWakes: 100_000, maxWakesPerDay: 0 },
    // The figures exclude the host's log compression, and a log's file size equals its content's.
    hasPlainLogs: true,
    ...options,
    plugins: [{ path: new URL('probe.mjs', import.meta.url), config: { socket } }, ...plugins],
  })
  const probe = connect(socket)
  try {
    await once(probe, 'connect')
    const subject = new Subject(host, await host.createSession(), probe)
    await repeatSerially(WARM_UP_WAKES, () => subject.wakeDirectly())
    return await use(subject)
  } finally {
    probe.destroy()
    await host.stop()
    rmSync(host.workspace, { recursive: true })
  }
}
