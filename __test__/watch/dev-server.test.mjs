// The README's call for a dev server, on real Vite and tsc.
import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { getSessionNotices, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { FULL_ACCESS_ENV } from '../../scripts/harness/host/environment.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { readWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'
import { projectRoot, resolveProjectPath } from '../../scripts/lib/project.mjs'
import { isHiddenFromSandbox } from '../../scripts/setup/sandbox-visibility.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const readme = readFileSync(resolveProjectPath('README.md'), 'utf8')
const call = JSON.parse(/^\{.*"npm run dev".*\}$/m.exec(readme)[0])

let host
before(async () => {
  // The programs are in the checkout, which a sandboxed command cannot see if it is under /tmp.
  const env = isHiddenFromSandbox(projectRoot) ? FULL_ACCESS_ENV : {}
  host = await startHost({ env, plugins: [getPluginUrl('job-mirror')] })
})

async function startDevServer(program, args, tty) {
  const workdir = join(host.workspace, `${program}-${tty}`)
  const writeSource = (text) => writeFileSync(join(workdir, 'main.ts'), `${text}\n`)
  mkdirSync(workdir)
  writeSource('export const count: number = 1')
  writeFileSync(join(workdir, 'tsconfig.json'), '{"compilerOptions": {"noEmit": true, "types": [], "lib": ["es5"]}}')
  const dev = `"${resolveProjectPath('node_modules', '.bin', program)}" ${args}`
  writeFileSync(join(workdir, 'package.json'), JSON.stringify({ scripts: { dev } }))
  writeFileSync(join(workdir, '.npmrc'), 'update-notifier=false\n')
  const session = await host.createSession()
  const job = await startWatch(session, { ...call, workdir, tty })
  const waitForOutput = (pattern) => waitUntil(() => pattern.test(readWorkspaceFile(host, `${job}.out`)))
  return { session, job, writeSource, waitForOutput }
}

describe('one call reports ready, then only errors', { concurrency: true }, () => {
  for (const tty of [false, true]) {
    test(`Vite, with tty ${tty}`, async () => {
      const { session, job, writeSource, waitForOutput } = await startDevServer(
        'vite',
        '--host 127.0.0.1 --port 0',
        tty,
      )
      const [url] = /http:\S+/.exec(await waitForNotice(session, 'http://127.0.0.1:'))
      const requestPath = async (path) => (await fetch(url + path)).text()
      await requestPath('main.ts')
      await requestPath('error')
      writeSource('export const count: number = 2')
      await waitForOutput(/page reload/)
      writeSource('export const count = = 3')
      await waitUntil(async () => !(await requestPath('main.ts')).includes('count = 2'))
      assert.match(await waitForNotice(session, 'main.ts:1:22'), /Unexpected token/)
      writeSource('\nimport "./missing"')
      await waitUntil(async () => (await requestPath('main.ts')).includes('Failed to resolve'))
      assert.match(await waitForNotice(session, 'Failed to resolve'), /main\.ts:2:\d+/)
      for (const notice of getSessionNotices(session).slice(1)) assert.match(notice, /main\.ts:\d+:\d+/)
      await session.callTool('job_kill', { job_id: job })
    })

    test(`tsc, with tty ${tty}`, async () => {
      const { session, job, writeSource, waitForOutput } = await startDevServer('tsc', '--watch', tty)
      await waitForNotice(session, 'Found 0 errors')
      writeSource('export const count: number = 2')
      await waitForOutput(/Found 0 errors.*Found 0 errors/s)
      writeSource('\nexport const count: number = "2"')
      assert.match(await waitForNotice(session, 'TS2322'), /main\.ts[(:]2[,:]14/)
      writeSource('\n\nexport const count = missing')
      assert.match(await waitForNotice(session, 'TS2304'), /main\.ts[(:]3[,:]22/)
      for (const notice of getSessionNotices(session).slice(1)) assert.match(notice, /error TS/)
      await session.callTool('job_kill', { job_id: job })
    })
  }
})
