// Ends watches and stops a host while its store fails, then audits its session for lost, repeated and rerun work.
// The rounds run in a child process with a mount namespace of its own, in which the state directory is a small tmpfs.
import { execFile, execFileSync } from 'node:child_process'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { canRunProgram } from '../../lib/project.mjs'
import { getLoggedNotices, parseNoticeLines, startWatch, waitForNotice } from '../clients/notices.mjs'
import { getSharedInstallEnv } from '../host/home.mjs'
import { startHost, stopAllHosts } from '../host/host.mjs'
import { findFreePort } from '../util/ports.mjs'
import { createTempDirectory } from '../util/scratch.mjs'
import { BOOT_TIMEOUT_MS, waitUntil } from '../util/time.mjs'
import { appendWorkspaceFile, buildFileWaitCommand, readWorkspaceFile } from '../util/workspace.mjs'
import { auditSequence, createSeededRandom, NumberedLog, waitForHostCondition } from './crash-rounds.mjs'
import { parseEventNumbers, sendPostRequest } from './event-rounds.mjs'
import { fillDisk, limitFileSize, lockStore, STATE_DISK_BYTES } from './store-faults.mjs'

const PROFILE = 'sdk'
const TOKEN = 'fault-test-token'
const WRITE_INTERVAL_MS = 500
const NAMESPACE_ARGUMENTS = ['--map-root-user', '--mount']

const FAULTS = [lockStore, fillDisk, limitFileSize]
/** The steps that end a round. The number of endings is coprime with that of faults, so that each pair occurs. */
const RECOVERY_SEQUENCES = [
  ['clear', 'stop', 'boot'],
  ['kill', 'boot', 'clear'],
  ['stop', 'clear', 'boot'],
  ['kill', 'clear', 'boot'],
  ['clear', 'kill', 'boot'],
]

export const canRunFaultRounds = () => canRunProgram('unshare', [...NAMESPACE_ARGUMENTS, 'true'])

/** Resolves to `{lines, lost, repeated, rerunCount, errors}`. `lost` and `repeated` count lines, notices and events. */
export async function runFaultRounds({ rounds, seed }) {
  const command = [...NAMESPACE_ARGUMENTS, process.execPath, import.meta.filename, rounds, seed].map(String)
  const { stdout } = await promisify(execFile)('unshare', command, {
    env: { ...process.env, ...getSharedInstallEnv() },
  })
  return JSON.parse(stdout)
}

/** One session, with a watch on a numbered log and a `repeat` wait, across the boots of its host. */
class FaultRun {
  #options
  #url
  #host
  #session
  #log
  #stderrOffset = 0

  async start(root) {
    const ingress = { ingressToken: TOKEN, ingressListen: `127.0.0.1:${await findFreePort()}` }
    const config = { maxConsecutiveWakes: 1_000_000, maxWakesPerDay: 0 }
    this.#options = { root, config, patch: [{ id: 'dsh-watch-events', config: ingress }] }
    this.#url = `http://${ingress.ingressListen}/api/relay/events`
    this.#host = await startHost(this.#options)
    this.#session = await this.#host.createSession()
    this.#log = new NumberedLog(join(this.#host.workspace, 'app.log'))
    await startWatch(this.#session, { source: 'file', path: 'app.log', label: 'numbers', max_events: 0 })
    await this.#session.callTool('relay_register_waits', { waits: [{ expected_event: 'tick', repeat: true }] })
  }

  writeLine() {
    this.#log.write()
  }

  /** During the fault a `persist` command finishes, another is killed, an `until` fires and an event is posted. */
  async runRound(round, random) {
    const [host, session] = [this.#host, this.#session]
    const startCommand = (name) => {
      const command = `echo ${name} >> runs; ${buildFileWaitCommand(`${name}.end`)}; echo ${name} finished`
      return startWatch(session, { source: 'command', command, label: name, persist: true })
    }
    await startCommand(`deploy-${round}`)
    const service = await startCommand(`service-${round}`)
    await startWatch(session, { source: 'file', path: `status-${round}`, until: 'ready' })
    await waitUntil(() => [`deploy-${round}`, `service-${round}`].every((name) => this.#listRuns().includes(name)))

    const fault = FAULTS[round % FAULTS.length](host, PROFILE)
    const posted = this.#postEvent(round)
    await session.callTool('job_kill', { job_id: service })
    appendWorkspaceFile(host, `deploy-${round}.end`, '')
    appendWorkspaceFile(host, `status-${round}`, `status-${round} ready\n`)
    const hasText = (expected) => session.requests.some(({ text }) => text.includes(expected))
    await waitForHostCondition(host, () => listExpectedLines(round).every((line) => hasText(`> ${line}`)))
    await waitForHostCondition(host, () => fault.cause.test(host.getStderr().slice(this.#stderrOffset)))
    await sleep(random() * 300)

    const steps = { clear: fault.clear, stop: host.stop, kill: host.kill, boot: () => this.#boot() }
    for (const step of RECOVERY_SEQUENCES[round % RECOVERY_SEQUENCES.length]) await steps[step]()
    await posted
    this.#stderrOffset = this.#host.getStderr().length
  }

  async stopAndAudit(rounds) {
    this.writeLine()
    const lastLine = String(this.#log.writtenCount)
    await waitForHostCondition(this.#host, () =>
      this.#session.requests.some(({ text }) => parseNoticeLines(text).includes(lastLine)),
    )
    await this.#postEvent(rounds)
    await this.#host.model.waitForRequest(({ text }) => parseEventNumbers(text).includes(rounds))
    await this.#session.waitForIdle()
    await this.#host.stop()

    const notices = getLoggedNotices(await this.#session.readEvents())
    const numbers = parseNoticeLines(...notices.filter((notice) => notice.startsWith('[watch numbers ')))
    const result = {
      lines: this.#log.writtenCount,
      rerunCount: 0,
      ...auditSequence(numbers, 1, this.#log.writtenCount),
    }
    function expectOnce(items, expected, excessKey) {
      const count = items.filter((item) => item === expected).length
      result[count > 1 ? excessKey : 'lost'] += Math.abs(count - 1)
      if (count !== 1) result.errors.push(`${JSON.stringify(expected)} occurred ${count} times`)
    }
    const [lines, events, runs] = [parseNoticeLines(...notices), notices.flatMap(parseEventNumbers), this.#listRuns()]
    for (let round = 0; round < rounds; round++) {
      for (const line of listExpectedLines(round)) expectOnce(lines, line, 'repeated')
      for (const name of ['deploy', 'service']) expectOnce(runs, `${name}-${round}`, 'rerunCount')
      expectOnce(events, round, 'repeated')
    }
    return result
  }

  #listRuns() {
    return readWorkspaceFile(this.#host, 'runs').split('\n')
  }

  /** Resolves once the log's watch has resumed, which does not depend on a store that can be written. */
  async #boot() {
    this.#host = await startHost(this.#options)
    this.#session = await this.#host.getSession(this.#session.id).resume()
    this.writeLine()
    await waitForNotice(this.#session, '[watch numbers ')
  }

  /** Retries until the event is acknowledged, as a webhook's sender does. */
  #postEvent(number) {
    const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
    const body = JSON.stringify({ type: 'tick', source_event_id: `tick-${number}`, number })
    const tryPost = async () => (await sendPostRequest(this.#url, headers, body).catch(() => undefined))?.status === 200
    return waitUntil(tryPost, { timeout: BOOT_TIMEOUT_MS, interval: 100 })
  }
}

const listExpectedLines = (round) => [`deploy-${round} finished`, `status-${round} ready`]

async function runInNamespace(rounds, seed) {
  const root = createTempDirectory('host')
  const stateDirectory = join(root, 'home', 'dsh-watch')
  mkdirSync(stateDirectory, { recursive: true })
  execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${STATE_DISK_BYTES}`, 'none', stateDirectory])
  const [run, random] = [new FaultRun(), createSeededRandom(seed)]
  let writer
  try {
    await run.start(root)
    writer = setInterval(() => run.writeLine(), WRITE_INTERVAL_MS)
    for (let round = 0; round < rounds; round++) await run.runRound(round, random)
    clearInterval(writer)
    return await run.stopAndAudit(rounds)
  } finally {
    clearInterval(writer)
    await stopAllHosts()
    execFileSync('umount', ['--lazy', stateDirectory])
  }
}

if (import.meta.main) console.log(JSON.stringify(await runInNamespace(Number(process.argv[2]), process.argv[3])))
