// The inputs most likely to stall the host or fill its memory.
import { openCommandFeed, openFileFeed } from './support/feeds.mjs'
import { generateLogMegabyte, LOG_MB, MB } from './support/logs.mjs'
import { repeatSerially } from './support/statistics.mjs'
import { withSubject } from './support/subject.mjs'

const LONG_LINE_MB = 100

/** Matches every pattern below, so its delivery shows that all input before it has been read. */
const LAST_LINE = 'INFO end of the flood, aaa'

const log = { chunk: generateLogMegabyte(), chunks: LOG_MB }
const longLine = { chunk: Buffer.alloc(MB, 'x'), chunks: LONG_LINE_MB }
const nearMiss = `${'a'.repeat(30)}!\n`

const CASES = [
  { name: `${LOG_MB} MB file, no pattern`, openFeed: openFileFeed, ...log },
  { name: `${LOG_MB} MB file, every line matches`, openFeed: openFileFeed, pattern: 'INFO', ...log },
  { name: `${LOG_MB} MB from a command, no pattern`, openFeed: openCommandFeed, ...log },
  { name: `One ${LONG_LINE_MB} MB line in a file`, openFeed: openFileFeed, pattern: 'INFO', ...longLine },
  { name: `One ${LONG_LINE_MB} MB line from a command`, openFeed: openCommandFeed, pattern: 'INFO', ...longLine },
  { name: '`(a+)+$`', openFeed: openFileFeed, pattern: '(a+)+$', chunk: nearMiss.repeat(10_000), chunks: 100 },
  // Few lines, since a pattern that keeps hitting its step limit skips the rest of that read, the last line too.
  { name: '`(a+)+\\1$`, which backtracks', openFeed: openFileFeed, pattern: '(a+)+\\1$', chunk: nearMiss, chunks: 10 },
]

async function measureFlood(subject, { openFeed, pattern, chunk, chunks }) {
  const feed = await openFeed(subject, { pattern })
  await subject.runMetered(async () => {
    await repeatSerially(chunks, () => feed.write(chunk))
    await feed.write(`\n${LAST_LINE}\n`)
    await subject.waitForRequestTime(LAST_LINE)
  })
  await feed.close()
  return subject.load
}

export async function runBenchmark(report) {
  for (const flood of CASES) report.addLoad(flood.name, await withSubject((subject) => measureFlood(subject, flood)))
}
