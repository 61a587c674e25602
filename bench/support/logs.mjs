// The benchmarks' input: a service log of 100-byte lines.
import { open } from 'node:fs/promises'

export const MB = 1_000_000
const LINE_BYTES = 100
export const LOG_MB = 200
export const RARE_PATTERN = 'FATAL|panic'
export const RARE_LINE = 'FATAL out of disk space'

const ROUTES = ['GET /api/users', 'POST /api/payments', 'GET /assets/app.js', 'PUT /api/profile', 'GET /health']
const colorize = (colorCode, text) => `\x1b[${colorCode}m${text}\x1b[0m`

export const STYLES = {
  plain: { colorize: (_, text) => text, lineEnding: '\n' },
  coloured: { colorize, lineEnding: '\n' },
  CRLF: { colorize: (_, text) => text, lineEnding: '\r\n' },
}

function formatLogLine(index, { colorize, lineEnding }) {
  const time = new Date(Date.UTC(2030, 0, 1) + index * 37).toISOString()
  const trace = (Math.imul(index + 1, 0x9e3779b1) >>> 0).toString(16).repeat(8)
  const text = `${colorize(90, time)} ${colorize(32, 'INFO')} ${ROUTES[index % ROUTES.length]} 200 ${index % 900}ms trace=${trace}`
  return text.slice(0, LINE_BYTES - lineEnding.length).padEnd(LINE_BYTES - lineEnding.length, '0') + lineEnding
}

/** One megabyte of distinct lines, none of which matches `RARE_PATTERN`. */
export function generateLogMegabyte(style = STYLES.plain) {
  return Buffer.from(Array.from({ length: MB / LINE_BYTES }, (_, index) => formatLogLine(index, style)).join(''))
}

/** Writes `chunks` and syncs the file, so that no write-back competes with a measurement. */
export async function writeLog(path, chunks) {
  await using file = await open(path, 'w')
  await file.writeFile(chunks)
  await file.sync()
}

/** Writes `LOG_MB` megabytes of lines in `style`, and then `RARE_LINE`. */
export const writeRareLineLog = (path, style = STYLES.plain) =>
  writeLog(path, [...Array(LOG_MB).fill(generateLogMegabyte(style)), RARE_LINE + style.lineEnding])
