// Finds the processes that test hosts started, orphans included, by the DSH_HOME variable that they inherit.
import { existsSync, readdirSync, readFileSync } from 'node:fs'

function readStrings(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0')
  } catch {
    return [] // The process has exited, or belongs to another user.
  }
}

/** The `{pid, command}` of each live process whose dsh home is under `directory`. Finds none without /proc. */
export function findProcessesUnder(directory) {
  const pids = existsSync('/proc') ? readdirSync('/proc').filter((name) => /^\d+$/.test(name)) : []
  return pids
    .filter((pid) => readStrings(pid, 'environ').some((variable) => variable.startsWith(`DSH_HOME=${directory}/`)))
    .map((pid) => ({ pid: Number(pid), command: readStrings(pid, 'cmdline').join(' ').trim() }))
}

export function killProcessesUnder(directory) {
  for (const { pid } of findProcessesUnder(directory)) {
    try {
      process.kill(pid, 'SIGKILL')
    } catch (error) {
      if (error.code !== 'ESRCH') throw error
    }
  }
}
