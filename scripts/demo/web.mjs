import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { WEB_OVERLAY_PATH } from '../harness/clients/web-client.mjs'
import { TELEMETRY_OFF_ENV } from '../harness/host/environment.mjs'
import { ensureProfile } from '../harness/host/home.mjs'
import { createTempDirectory } from '../harness/util/scratch.mjs'
import { PATH_WITH_NPM_BIN } from '../lib/project.mjs'
import { hostExecutable } from '../setup/host.mjs'

/** Runs `dsh web` with the bundle and the user's own model. Resolves to its exit code. */
export async function serveWeb(flags) {
  const home = join(createTempDirectory('web'), 'home')
  await ensureProfile(home, 'web')
  console.log('Starting dsh web with dsh-watch in a scratch home. Ctrl-C stops it and deletes that home.')
  console.log('Ask the agent, for example: "Watch app.log and tell me when an error appears."')
  const dsh = spawn(hostExecutable, ['--profile', 'web', '--patch', WEB_OVERLAY_PATH, ...flags], {
    env: { ...process.env, ...TELEMETRY_OFF_ENV, PATH: PATH_WITH_NPM_BIN, DSH_HOME: home },
    stdio: 'inherit',
  })
  const [code] = await once(dsh, 'exit')
  return code ?? 1
}
