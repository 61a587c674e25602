// False masks in real logs, which hold no secrets.
import { globSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { fetchDataset, LOGHUB_SYSTEMS } from './support/datasets.mjs'

const MARKER_PATTERN = /masked by dsh-watch\]/g
/** A notice of this size holds all of a part, so no line is grouped or omitted. */
const [MAX_NOTICE_BYTES, PART_BYTES] = [2 ** 20, 2 ** 18]

function splitLog(text) {
  const parts = ['']
  for (const line of text.split('\n')) {
    if (parts.at(-1).length + line.length > PART_BYTES) parts.push('')
    parts[parts.length - 1] += `${line}\n`
  }
  return parts
}

async function countMasks(host, text) {
  const { stdout, stderr, code } = await runCli(host, ['try', `--max-notice-bytes=${MAX_NOTICE_BYTES}`], {
    input: text,
  })
  if (code !== 0 || /^\(\d+ .*left out/m.test(stdout)) throw new Error(`try did not print every line: ${stderr}`)
  return stdout.match(MARKER_PATTERN)?.length ?? 0
}

export async function runBenchmark(report) {
  const [loghub, logdx] = ['loghub', 'logdx'].map(fetchDataset)
  const paths = [
    ...LOGHUB_SYSTEMS.map((system) => join(loghub, system, `${system}_2k.log`)),
    ...globSync(join(logdx, 'cases/dev/*/raw.log')),
  ]
  const logs = paths.map((path) => readFileSync(path, 'utf8'))
  await using host = await startHost()
  if ((await countMasks(host, `ghp_${'a1B2'.repeat(9)}\n`)) !== 1) throw new Error('A token was not masked.')
  let maskCount = 0
  for (const part of logs.flatMap(splitLog)) maskCount += await countMasks(host, part)
  const lineCount = logs.join('').split('\n').length
  report.addFigure({
    name: 'False masks in the development logs',
    measured: `${maskCount} in ${lineCount} lines`,
    baseline: '',
    target: '0',
    isMet: maskCount === 0,
  })
}
