// Kills a daemon repeatedly while numbered lines are written to the log that it watches, then audits its session.
import { createHash } from 'node:crypto'
import { appendFileSync, copyFileSync, renameSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { getLoggedNotices, getNotices, parseNoticeLines } from '../clients/notices.mjs'
import { readStoredEvents } from '../clients/session-log.mjs'
import { createDaemonRow } from '../host/daemon.mjs'
import { startHost } from '../host/host.mjs'
import { BOOT_TIMEOUT_MS, getTimeMs, waitUntil } from '../util/time.mjs'

const WRITE_INTERVAL_MS = 25
const BURST_LINES = 200

const DAEMON_OPTIONS = {
  profile: 'daemon',
  config: {
    maxConsecutiveWakes: 1_000_000,
    maxWakesPerDay: 0,
    // Small, so that bursts and catch-ups have omitted lines, which the notice counts.
    maxNoticeBytes: 512,
    autoArm: [{ source: 'file', path: 'app.log', max_events: 0 }],
  },
  patch: [createDaemonRow({ brief: 'Listen.' })],
}

/** Returns a generator of numbers in [0, 1) that depend only on `seed`. */
export function createSeededRandom(seed) {
  let drawCount = 0
  return () => createHash('sha256').update(`${seed} ${drawCount++}`).digest().readUInt32BE() / 2 ** 32
}

export class NumberedLog {
  writtenCount = 0
  rotationCount = 0

  constructor(path) {
    this.path = path
  }

  write(count = 1) {
    appendFileSync(this.path, Array.from({ length: count }, () => `${++this.writtenCount}\n`).join(''))
  }

  /** As logrotate does, with `create` or with `copytruncate`. Every old file is kept. */
  rotate(isCopyTruncate) {
    for (let suffix = this.rotationCount++; suffix > 0; suffix--)
      renameSync(`${this.path}.${suffix}`, `${this.path}.${suffix + 1}`)
    if (isCopyTruncate) {
      copyFileSync(this.path, `${this.path}.1`)
      truncateSync(this.path)
    } else {
      renameSync(this.path, `${this.path}.1`)
    }
    this.write()
  }
}

/** Resolves to the result of `condition`, or rejects with the host's stdout and stderr. */
export function waitForHostCondition(host, condition) {
  return waitUntil(condition, { timeout: BOOT_TIMEOUT_MS, interval: 2 }).catch((error) => {
    throw new Error(`${error.message}\n${host.getStdout()}${host.getStderr()}`)
  })
}

export const waitForDaemonSession = (host) =>
  waitForHostCondition(host, () => / up — session (\S+)\n/.exec(host.getStdout())?.[1])

/** Resolves to the number of the first line that the host's model was notified of, even if that was only counted. */
const waitForFirstLine = (host) =>
  waitForHostCondition(host, () => {
    const lines = parseNoticeLines(...host.model.requests.flatMap(getNotices))
    const index = lines.findIndex((line) => line !== null)
    return index >= 0 && Number(lines[index]) - index
  })

/** Each waits until a random time in one phase of the host's lifetime. `fraction` is in [0, 1). */
const KILL_POINTS = [
  async function waitDuringWakes({ host, fraction }) {
    await waitForFirstLine(host)
    await sleep(fraction * 600)
  },
  function waitDuringBoot({ fraction, bootMs }) {
    return sleep(fraction * bootMs)
  },
  async function waitDuringCatchUp({ host, fraction }) {
    await waitForDaemonSession(host)
    // Squared, to bias towards the first milliseconds, in which the watch is armed again.
    await sleep(fraction ** 2 * 400)
  },
]

/** Compares `lines` with the numbers `first` to `last`. A null (an omitted line) matches the number at its index. */
export function auditSequence(lines, first, last) {
  const result = { lost: 0, repeated: 0, errors: [] }
  let expected = first
  for (const line of [...lines, String(last + 1)]) {
    const number = line === null ? expected : Number(line)
    if (number > expected) result.lost += number - expected
    if (number < expected) result.repeated += expected - number
    if (number !== expected) result.errors.push(`expected line ${expected}, found ${line}`)
    expected = (Number.isInteger(number) ? number : expected) + 1
  }
  return result
}

/**
 * Resolves to `{lines, omittedCount, rotationCount, lost, repeated, errors}`. `seed` determines the delays, bursts and
 * rotations, but not the host's progress at each of them.
 */
export async function runCrashRounds({ rounds, seed }) {
  const [random, randomBurst] = [createSeededRandom(seed), createSeededRandom(`${seed} bursts`)]
  let host = await startHost(DAEMON_OPTIONS)
  const startedAt = getTimeMs()
  const { root, home, workspace } = host
  const log = new NumberedLog(join(workspace, 'app.log'))
  const rotateLog = () => log.rotate(random() < 0.3)
  log.write()
  const writer = setInterval(() => log.write(randomBurst() < 0.03 ? BURST_LINES : 1), WRITE_INTERVAL_MS)
  try {
    const sessionId = await waitForDaemonSession(host)
    const bootMs = getTimeMs() - startedAt
    // A new watch starts at the file's end, so lines before this one are not expected.
    const first = await waitForFirstLine(host)

    for (let round = 0; round < rounds; round++) {
      await KILL_POINTS[round % KILL_POINTS.length]({ host, fraction: random(), bootMs })
      if (random() < 0.5) {
        rotateLog()
        await sleep(random() * 30)
      }
      const { signal } = await host.kill('SIGKILL')
      if (signal !== 'SIGKILL')
        throw new Error(`The host exited before the kill in round ${round}:\n${host.getStderr()}`)
      for (let remaining = Math.floor(random() * 3); remaining > 0; remaining--) rotateLog()
      host = await startHost({ ...DAEMON_OPTIONS, root })
    }

    if ((await waitForDaemonSession(host)) !== sessionId) throw new Error('The daemon did not resume its session.')
    clearInterval(writer)
    log.write()
    await waitForHostCondition(host, () =>
      host.model.requests.some(({ text }) => parseNoticeLines(text).includes(String(log.writtenCount))),
    )
    await host.stop()
    const lines = parseNoticeLines(...getLoggedNotices(readStoredEvents(home, sessionId)))
    return {
      lines: log.writtenCount - first + 1,
      omittedCount: lines.filter((line) => line === null).length,
      rotationCount: log.rotationCount,
      ...auditSequence(lines, first, log.writtenCount),
    }
  } finally {
    clearInterval(writer)
    await host.kill()
  }
}
