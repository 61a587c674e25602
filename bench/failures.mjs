// How much of the evidence in a failed CI log reaches the model: in the exit notice, and after the search that it suggests.
import { copyFileSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { stripVTControlCharacters } from 'node:util'
import { startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { fetchDataset } from './support/datasets.mjs'
import { withSubject } from './support/subject.mjs'

const TAIL_BYTES = 4096
const NOTICE_TARGET = 0.7
const SEARCH_TARGET = 0.95
const CI_PREFIX = /^\uFEFF?(?:[^\t\n]*\t[^\t\n]*\t\uFEFF?)?\d{4}-\d\d-\d\dT[\d:.]+Z ?/gm

/** LogDx's rule for text without line numbers: it contains the signal's value, one of its aliases, or its file. */
const hasSignal = (text, { value, aliases, file }) =>
  [value, ...(aliases ?? []), file].some((probe) => probe?.trim() && text.includes(probe.trim()))

const computeRecall = (text, signals) =>
  signals.length === 0 ? 1 : signals.filter((signal) => hasSignal(text, signal)).length / signals.length

/** Our own sentences and job ids are no evidence. */
const getSourceText = (text) =>
  text
    .split('\n')
    .filter((line) => line.startsWith('> '))
    .join('\n')

function readTail(path) {
  const text = stripVTControlCharacters(readFileSync(path, 'utf8')).replaceAll(CI_PREFIX, '')
  return Buffer.from(text).subarray(-TAIL_BYTES).toString()
}

async function measureCase(subject, directory) {
  const { required_signals } = JSON.parse(readFileSync(join(directory, 'ground_truth.json'), 'utf8'))
  const signals = required_signals.filter(({ importance }) => importance === 'critical')
  copyFileSync(join(directory, 'raw.log'), subject.resolvePath('raw.log'))
  const session = await subject.host.createSession()
  await startWatch(session, { source: 'command', command: 'cat raw.log; exit 1', exit_only: true })
  const notice = await waitForNotice(session, 'exited with code 1')
  const [, call] = /^(?!> ).*watch_search (\{.*\})/m.exec(notice) ?? []
  const found = call ? await session.callTool('watch_search', JSON.parse(call)) : ''
  return {
    tail: computeRecall(readTail(join(directory, 'raw.log')), signals),
    notice: computeRecall(getSourceText(notice), signals),
    search: computeRecall(getSourceText(`${notice}\n${found}`), signals),
  }
}

export async function runBenchmark(report) {
  const root = join(fetchDataset('logdx'), 'cases', 'dev')
  const cases = readdirSync(root, { withFileTypes: true }).filter((entry) => entry.isDirectory())
  const results = []
  await withSubject(async (subject) => {
    for (const { name } of cases) results.push(await measureCase(subject, join(root, name)))
  })
  const computeMean = (key) => results.reduce((sum, result) => sum + result[key], 0) / results.length
  for (const [name, key, target] of [
    [`Critical evidence in the notice of ${cases.length} failed builds`, 'notice', NOTICE_TARGET],
    ['The same, after one search', 'search', SEARCH_TARGET],
  ]) {
    report.addFigure({
      name,
      measured: computeMean(key).toFixed(2),
      baseline: `the last 4 kB: ${computeMean('tail').toFixed(2)}`,
      target: target.toFixed(2),
      isMet: computeMean(key) >= target,
    })
  }
}
