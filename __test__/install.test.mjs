import assert from 'node:assert/strict'
import { cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { getSessionNotices, parseNoticeLines, startWatch, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { createDaemonRow } from '../scripts/harness/host/daemon.mjs'
import { ensureProfile } from '../scripts/harness/host/home.mjs'
import {
  createInstallRoot,
  installFromRegistry,
  verifyUninstall,
  verifyWakes,
} from '../scripts/harness/host/installation.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { createTempDirectory } from '../scripts/harness/util/scratch.mjs'
import { appendWorkspaceFile } from '../scripts/harness/util/workspace.mjs'
import { addonName, LAUNCHER_NAME, packDirectory } from '../scripts/lib/bundle.mjs'
import { packMainPackage, packPlatformPackage } from '../scripts/lib/packages.mjs'
import { currentPlatform } from '../scripts/lib/platforms.mjs'
import { manifest } from '../scripts/lib/project.mjs'
import { getPluginUrl } from './plugins/index.mjs'

const getInstalledDirectory = (profileDirectory) => join(profileDirectory, 'node_modules', manifest.name)

test('as published, it installs one platform package, wakes an agent, and leaves its session readable', async () => {
  const [root, directory] = [createInstallRoot(), createTempDirectory('packages')]
  packMainPackage(directory)
  packPlatformPackage(directory)
  await installFromRegistry(root, directory)
  const modules = join(root, 'home', 'profiles', 'sdk', 'node_modules')
  assert.deepEqual(readdirSync(join(modules, '@dshworks')), ['dsh-watch', `dsh-watch-${currentPlatform}`])
  await verifyUninstall(root, await verifyWakes(root))
})

test('a host that is upgraded while it runs keeps all rows on the old version, and its page shows an error', async () => {
  const host = await startHost({ profile: 'web' })
  const session = await host.createSession()
  await startWatch(session, { source: 'file', path: 'app.log' })

  // The next version has no addon, and prints a line when its files are loaded.
  const next = join(createTempDirectory('next'), 'package')
  cpSync(getInstalledDirectory(host.profileDirectory), next, { recursive: true })
  for (const name of [addonName, LAUNCHER_NAME]) rmSync(join(next, 'lib', name))
  writeFileSync(join(next, 'package.json'), JSON.stringify({ ...manifest, version: '9.0.0', bin: {}, scripts: {} }))
  for (const name of readdirSync(join(next, 'lib')).filter((file) => file !== 'client.js')) {
    const code = readFileSync(join(next, 'lib', name), 'utf8').replaceAll(manifest.version, '9.0.0')
    const renamed = join(next, 'lib', name.replace('shim-', 'next-'))
    writeFileSync(renamed, `${code.replace('./shim-', './next-')}\nconsole.error('next is loaded')`)
  }
  await host.runDsh('plugin', '--profile', 'web', 'add', packDirectory(createTempDirectory('packed'), next))
  host.writeConfig({ maxNoticeBytes: 300 })
  await waitUntil(() => host.getStderr().includes('next is loaded'))

  await waitUntil(async () =>
    /^Watch armed/.test(await session.callTool('watch', { source: 'file', path: 'other.log' })),
  )
  appendWorkspaceFile(host, 'app.log', `${'long '.repeat(200)}\n`)
  assert.ok((await waitForNotice(session, 'long')).length <= 300)
  await session.callTool('job_list')
  assert.equal(parseNoticeLines(...getSessionNotices(session)).length, 1)
  const requestOptions = { method: 'POST', headers: { cookie: host.client.cookie }, body: '{"type":"watches"}' }
  const { error } = await (await fetch(`${host.client.origin}/api/dsh-watch/ask?version=9.0.0`, requestOptions)).json()
  assert.match(error, /restart dsh/)
  await host.stop()
})

test('with no addon for its platform it prints a one-line error, and the host keeps running', async () => {
  const root = createInstallRoot()
  const lib = join(getInstalledDirectory(await ensureProfile(join(root, 'home'), 'sdk')), 'lib')
  renameSync(join(lib, addonName), join(lib, addonName.replace(currentPlatform, 'sunos-x64')))
  const host = await startHost({ root })
  assert.match(await (await host.createSession()).callTool('job_list'), /no background jobs/)
  const [line, ...others] = host.getStderr().trimEnd().split('\n')
  assert.match(line, new RegExp(`has no addon that loads on ${currentPlatform} .* It runs on Linux`))
  assert.deepEqual(others, [])
  await host.stop()

  const daemon = await startHost({ root, patch: [createDaemonRow({ brief: 'Listen.' })] }).catch((error) => error)
  assert.match(JSON.stringify(await daemon.exited) ?? daemon.message, /"code":1/)
})

test('a host API that is missing is named as the host starts', async () => {
  const host = await startHost({ plugins: [getPluginUrl('lacks-api')] })
  await waitUntil(() => /needs dsh .* lacks jobs\.readAt\./.test(host.getStderr()))
  await host.stop()
})
