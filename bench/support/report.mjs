import { availableParallelism, cpus, loadavg } from 'node:os'
import { HOST_VERSION } from '../../scripts/setup/host.mjs'
import { MB } from './logs.mjs'
import { getRipgrepVersion } from './ripgrep.mjs'
import { computeMedian, computePercentile } from './statistics.mjs'

const FLOOR_MARGIN_MS = 15
const DELAY_TARGET_MS = 10
const MEMORY_TARGET_MB = 32

export const formatMs = (value) => `${value.toFixed(value < 100 ? 1 : 0)} ms`

export const formatWithP95 = (times) =>
  `${formatMs(computeMedian(times))} (p95 ${formatMs(computePercentile(times, 95))})`

export const formatWithRange = (times) =>
  `${formatMs(computeMedian(times))} (${formatMs(Math.min(...times))} to ${formatMs(Math.max(...times))})`

/** The `target` and `isMet` of a figure that must be within `FLOOR_MARGIN_MS` of the host's own wake latency. */
export function compareWithFloor(latencyMs, floorMs) {
  const limit = floorMs + FLOOR_MARGIN_MS
  return { target: `floor + ${FLOOR_MARGIN_MS} ms = ${formatMs(limit)}`, isMet: latencyMs <= limit }
}

const formatResult = (isMet) => (isMet ? 'met' : '**missed**')

function formatTable(header, rows) {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)))
  const formatRow = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(formatRow).join('\n')
}

export class Report {
  #figures = []
  #loads = []
  #loadAverageAtStart = loadavg()[0]

  get hasLoads() {
    return this.#loads.length > 0
  }

  /** A figure without a `target` is only reported. */
  addFigure({ name, measured, baseline, target, isMet }) {
    this.#figures.push([name, measured, baseline, target ?? 'none', target ? formatResult(isMet) : ''])
  }

  addFailure(name) {
    this.#figures.push([name, '', '', '', '**failed**'])
  }

  /** Adds a case's event-loop delay and extra memory. The targets do not apply to a baseline. */
  addLoad(name, { p99Ms, maxMs, extraBytes }, { isBaseline = false } = {}) {
    const formatLoadResult = (isMet) => (isBaseline ? 'baseline' : formatResult(isMet))
    const extraMb = extraBytes / MB
    const delay = [formatMs(p99Ms), formatMs(maxMs), formatLoadResult(p99Ms < DELAY_TARGET_MS)]
    this.#loads.push([name, ...delay, `${extraMb.toFixed(1)} MB`, formatLoadResult(extraMb < MEMORY_TARGET_MB)])
  }

  toMarkdown({ debug }) {
    const machine = `${availableParallelism()} cores of ${cpus()[0].model}, ${process.platform}-${process.arch}`
    const software = `dsh ${HOST_VERSION}, ${getRipgrepVersion()}, ${debug ? 'debug' : 'release'} addon`
    const parts = [`${machine}, load average ${this.#loadAverageAtStart.toFixed(1)} at the start; ${software}.`]
    if (this.#figures.length > 0) {
      parts.push(formatTable(['Figure', 'Measured', 'Baseline', 'Target', 'Result'], this.#figures))
    }
    if (this.hasLoads) {
      const delay = ['Loop delay p99', 'Max', `p99 under ${DELAY_TARGET_MS} ms`]
      parts.push(
        formatTable(['Load on the host', ...delay, 'Extra memory', `Under ${MEMORY_TARGET_MB} MB`], this.#loads),
      )
    }
    return parts.join('\n\n')
  }
}
