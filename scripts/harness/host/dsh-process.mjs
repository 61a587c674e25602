import { spawn } from 'node:child_process'
import { hostExecutable } from '../../setup/host.mjs'

/** A dsh child process and its captured output. */
export class DshProcess {
  stdout = ''
  stderr = ''
  /** `{code, signal}` after it has exited. */
  status

  constructor(args, { launcher = [], ...options }) {
    const [program, ...programArgs] = [...launcher, hostExecutable, ...args]
    this.child = spawn(program, programArgs, options)
    this.child.stdin.on('error', () => {}) // `raceWithExit` reports a write to a host that has exited.
    this.child.stdout.setEncoding('utf8').on('data', (text) => {
      this.stdout += text
    })
    this.child.stderr.setEncoding('utf8').on('data', (text) => {
      this.stderr += text
    })
    this.exited = new Promise((resolve) => {
      const recordExit = (code, signal) => {
        this.status = { code, signal }
        resolve(this.status)
      }
      this.child.on('exit', recordExit).on('error', (error) => {
        this.stderr += error.message
        recordExit(null, null)
      })
    })
  }

  /** Calls `listener` with each complete line of stdout. A partial last line is dropped. */
  onLine(listener) {
    let partialLine = ''
    this.child.stdout.on('data', (text) => {
      const lines = (partialLine + text).split('\n')
      partialLine = lines.pop()
      for (const line of lines) listener(line)
    })
  }

  /** Settles as `promise` does, or rejects with the host's stderr if the host exits first. */
  raceWithExit(promise) {
    const exitRejection = this.exited.then((status) => {
      throw new Error(`dsh exited with ${JSON.stringify(status)}:\n${this.stderr}`)
    })
    return Promise.race([promise, exitRejection])
  }
}
