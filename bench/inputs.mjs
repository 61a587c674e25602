// Patterns and logs of other kinds than `file` has, through `watch` and `dsh-watch try`, beside ripgrep.
import { execFile } from 'node:child_process'
import { linkSync, rmSync } from 'node:fs'
import { promisify } from 'node:util'
import { runCli } from '../scripts/harness/clients/cli.mjs'
import { getTimeMs } from '../scripts/harness/util/time.mjs'
import { generateLogMegabyte, LOG_MB, MB, RARE_PATTERN, STYLES, writeLog } from './support/logs.mjs'
import { formatMs } from './support/report.mjs'
import { computeMedians, measureDuration, repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const RUNS = 3
const LAST_LINE = 'FATAL 磁盘已满 at 10.20.30.40 out of space'

const generatePlainText = () => generateLogMegabyte().toString()
const generateChineseText = () => generatePlainText().replaceAll(/trace=.{30}/g, '用户登录成功，会话已建')

/** `generateText` returns about one megabyte. `rg` lists the flags for the equivalent ripgrep search. */
const CASES = {
  'a literal': {},
  'a literal, ten times the size': { megabytes: 10 * LOG_MB },
  'no literal': { pattern: String.raw`\d+\.\d+\.\d+\.\d+` },
  'only classes': { pattern: String.raw`[A-Z]{5}\s` },
  'any case': { pattern: 'fatal|panic|timed? out', ignoreCase: true },
  lookaround: { pattern: '(?<!non-)FATAL(?! retry)', rg: ['--pcre2'] },
  'every line matches': { pattern: 'INFO|FATAL' },
  'every line is excluded': { pattern: 'INFO|FATAL', exclude: 'INFO' },
  Chinese: { pattern: '磁盘已满|错误', generateText: generateChineseText },
  'UTF-16': { generateText: generateChineseText, encoding: 'utf16le' },
  coloured: { generateText: () => generateLogMegabyte(STYLES.coloured).toString() },
  '50 kB lines': {
    generateText: () =>
      generatePlainText().replaceAll(/((?:.*\n){500})/g, (lines) => `${lines.replaceAll('\n', ' ')}\n`),
  },
}

function buildLogChunks({ generateText = generatePlainText, encoding = 'utf8' }, megabytes) {
  const block = Buffer.from(generateText(), encoding)
  const blocks = Array(Math.max(1, Math.round((megabytes * MB) / block.length))).fill(block)
  const byteOrderMark = encoding === 'utf8' ? '' : '\ufeff'
  return [Buffer.from(byteOrderMark, encoding), ...blocks, Buffer.from(`${LAST_LINE}\n`, encoding)]
}

async function measureInput(subject, input, megabytes) {
  const { pattern = RARE_PATTERN, exclude, ignoreCase = false, rg = [] } = input
  const log = subject.resolvePath('whole.log')
  await writeLog(log, buildLogChunks(input, megabytes))
  const flags = ignoreCase ? ['--ignore-case'] : []
  const runs = await repeatSerially(RUNS, async (index) => {
    const path = subject.resolvePath(`${megabytes}-${index}.log`)
    await subject.startWatch({ source: 'file', path, pattern, exclude, ignore_case: ignoreCase })
    const ripgrep = await measureDuration(() =>
      promisify(execFile)('rg', ['--no-config', '--count', ...flags, ...rg, pattern, log]),
    )
    const command = await measureDuration(async () => {
      const { stdout } = await runCli(subject.host, ['try', log, '-p', pattern, ...flags, `--exclude=${exclude ?? ''}`])
      if (!stdout.includes(LAST_LINE)) throw new Error(`try printed ${stdout}`)
    })
    const linkedAt = getTimeMs()
    linkSync(log, path)
    const tool = await subject.measureWake(LAST_LINE, linkedAt)
    await subject.session.callTool('job_list')
    return { ripgrep, command, tool }
  })
  rmSync(log)
  return computeMedians(runs)
}

export async function runBenchmark(report) {
  for (const [name, input] of Object.entries(CASES)) {
    await withSubject(async (subject) => {
      const megabytes = input.megabytes ?? LOG_MB
      const floor = await subject.measureFloor()
      const small = await measureInput(subject, input, 1)
      const large = await measureInput(subject, input, megabytes)
      const ratio = (large.tool - floor) / large.ripgrep
      report.addFigure({
        name: `${megabytes} MB, ${name}`,
        measured: `${formatMs(large.tool)}, ${ratio.toFixed(1)}×; \`try\` ${formatMs(large.command)}; 1 MB ${formatMs(small.tool)}`,
        baseline: `rg ${formatMs(large.ripgrep)}, host floor ${formatMs(floor)}`,
      })
    })
  }
}
