// A feed is a watched source that the benchmark writes to: `{write(bytes), close()}`.
import { execFileSync } from 'node:child_process'
import { appendFileSync, constants, mkdirSync, openSync, writeFileSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { Socket } from 'node:net'
import { promisify } from 'node:util'
import { withTimeout } from '../../scripts/harness/util/time.mjs'

const STALL_TIMEOUT_MS = 60_000

export async function openFileFeed(subject, args) {
  const path = subject.resolvePath('feed.log')
  const file = await open(path, 'a')
  await subject.startWatch({ source: 'file', path, ...args })
  return { write: (bytes) => file.appendFile(bytes), close: () => file.close() }
}

/** The command reads the FIFO named `feed`, so the benchmark decides when it prints. */
export async function openCommandFeed(subject, args) {
  const path = subject.resolvePath('feed')
  execFileSync('mkfifo', [path])
  // Opened for reading too, or the open would wait for the command.
  const fifo = new Socket({ fd: openSync(path, constants.O_RDWR | constants.O_NONBLOCK), readable: false }).unref()
  await subject.startWatch({ source: 'command', command: 'cat feed', ...args })
  const write = promisify(fifo.write.bind(fifo))
  return {
    write: (bytes) => withTimeout(STALL_TIMEOUT_MS, write(bytes), () => 'the command has stopped reading'),
    close: () => fifo.destroy(),
  }
}

const GLOB_FILES = 1000

export function createLogFiles(subject) {
  mkdirSync(subject.resolvePath('logs'))
  const paths = Array.from({ length: GLOB_FILES }, (_, index) => subject.resolvePath(`logs/${index}.log`))
  for (const path of paths) writeFileSync(path, `INFO started ${path}\n`)
  return { paths, glob: subject.resolvePath('logs/*.log') }
}

/** Each write goes to one of the files, at random. */
export async function openGlobFeed(subject, args) {
  const { paths, glob } = createLogFiles(subject)
  await subject.startWatch({ source: 'file', path: glob, ...args })
  return { write: (data) => appendFileSync(paths[Math.floor(Math.random() * paths.length)], data), close() {} }
}
