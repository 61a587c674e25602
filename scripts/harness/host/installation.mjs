// Installs the plugin into a new home with the user's own commands, checks that it wakes an agent, and uninstalls it.
import assert from 'node:assert/strict'
import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { getTarballName } from '../../lib/bundle.mjs'
import { getMainManifest, getPlatformManifest } from '../../lib/packages.mjs'
import { PLATFORMS } from '../../lib/platforms.mjs'
import { manifest } from '../../lib/project.mjs'
import { startWatch, waitForNotice } from '../clients/notices.mjs'
import { createTempDirectory } from '../util/scratch.mjs'
import { appendWorkspaceFile } from '../util/workspace.mjs'
import { runDsh } from './home.mjs'
import { startHost } from './host.mjs'
import { startRegistry } from './registry.mjs'

/** Long enough for a build from source. */
const INSTALL_TIMEOUT_MS = 1_800_000

export const runPluginCommand = (root, args, options) =>
  runDsh(join(root, 'home'), ['plugin', '--profile', 'sdk', ...args], { timeout: INSTALL_TIMEOUT_MS, ...options })

export function createInstallRoot() {
  const root = createTempDirectory('install')
  mkdirSync(join(root, 'home'))
  return root
}

/** Installs by name, from a registry that serves the tarballs that `scripts/release.mjs` wrote to `directory`. */
export async function installFromRegistry(root, directory) {
  const manifests = [getMainManifest(), ...Object.keys(PLATFORMS).map(getPlatformManifest)]
  const registry = await startRegistry(
    manifests.map((packageManifest) => ({
      manifest: packageManifest,
      tarball: join(directory, getTarballName(packageManifest)),
    })),
  )
  await runPluginCommand(root, ['add', manifest.name, `--registry=${registry}`], { isOnline: true })
  const { stdout } = await runPluginCommand(root, ['exec', 'dsh-watch', '--version'])
  assert.equal(stdout.trim(), `dsh-watch ${manifest.version}`)
}

/** Boots the installed plugin and has it wake an agent. Resolves to that session's id. */
export async function verifyWakes(root) {
  assert.ok(
    !existsSync(join(root, 'home', 'profiles', 'sdk', 'node_modules', '@deepseek-ai')),
    'The profile contains a package that the host supplies.',
  )
  await using host = await startHost({ root, hasBootCache: false })
  assert.ok(!host.getStderr().includes('dsh-watch'), host.getStderr())
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'app.log', pattern: 'ERROR' })
  appendWorkspaceFile(host, 'app.log', 'fine\nERROR from a file\n')
  await waitForNotice(session, 'ERROR from a file')
  // The command is valid in both bash and PowerShell.
  await session.sendPrompt(
    'CALL watch {"source":"command","command":"echo out > ../escaped; echo from-a-command; exit 3"}',
  )
  assert.match(await waitForNotice(session, '> from-a-command'), /^> from-a-command$/m)
  // On other platforms the sandbox allows writes to the temporary directory, which contains the home.
  if (process.platform === 'linux')
    assert.ok(!existsSync(join(root, 'escaped')), 'A command wrote outside the sandbox.')
  await session.callTool('relay_register_waits', { waits: [{ expected_event: 'never', timeout_s: 1 }] })
  await session.waitForRequest('WAIT TIMEOUT')
  await session.waitForIdle()
  return session.id
}

export async function verifyUninstall(root, sessionId) {
  await runPluginCommand(root, ['remove', manifest.name])
  await using host = await startHost({ root })
  const session = await host.getSession(sessionId).resume()
  await session.sendPrompt('Still there?')
  const { tools, messages } = await session.waitForRequest('Still there?')
  assert.ok(!tools.some(({ name }) => ['watch', 'wait_for'].includes(name)))
  assert.match(JSON.stringify(messages), /ERROR from a file.*WAIT TIMEOUT/)
}
