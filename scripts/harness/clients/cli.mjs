// The `dsh-watch` command, as `dsh plugin add` installed it.
import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { createHostEnv } from '../host/environment.mjs'

/** Resolves to `{code, stdout, stderr}`, and with `--json` to `json` too. */
export function runCli(host, args, { input = '', env } = {}) {
  const command = join(host.profileDirectory, 'node_modules', '.bin', 'dsh-watch')
  const options = { cwd: host.workspace, env: { ...createHostEnv(host.home), ...env }, maxBuffer: 2 ** 26 }
  return new Promise((resolve) => {
    const child = execFile(command, args, options, (error, stdout, stderr) => {
      resolve({
        code: error?.code ?? 0,
        stdout,
        stderr,
        json: args.includes('--json') && stdout ? JSON.parse(stdout) : undefined,
      })
    })
    child.stdin.on('error', () => {}).end(input)
  })
}
