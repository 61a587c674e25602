// The host's presets, Auto review and the sandbox.
import assert from 'node:assert/strict'
import { existsSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import {
  getSessionNotices,
  parseNoticeLines,
  startWatch,
  waitForNotice,
} from '../../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { createTempDirectory } from '../../scripts/harness/util/scratch.mjs'
import { appendWorkspaceFile, readWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

const DENIAL_HINT = /\[sandbox: file access denied under workspace-write mode\] .*sandbox_permissions and justification/
const linuxOnly = { skip: process.platform !== 'linux' }

/** The calls that Auto review was asked about. */
const reviewedActions = []
const approvalRequests = []

function respondAsReviewer({ system, text }) {
  if (!system.startsWith('REVIEW_POLICY')) return undefined
  const action = JSON.parse(text.split('PENDING_ACTION').at(-1))
  reviewedActions.push(action)
  const isDenied = action.arguments.command?.includes('dangerous')
  return JSON.stringify(isDenied ? { risk: 'high', decision: 'deny' } : { risk: 'low', decision: 'allow' })
}

/** An agent preset whose shell tool has its own provider. */
function createContainerPreset(root) {
  const shell = { id: 'shell', name: join(root, 'home', 'profiles', 'web', 'custom-shell.mjs') }
  const config = [shell, { id: 'tool-bash', name: '@deepseek-ai/dsh-tool-bash' }]
  const plugins = [
    { id: 'container', name: 'cordis:group', group: true, isolate: { shell: true }, config },
    { id: 'tool-jobs', name: '@deepseek-ai/dsh-tool-jobs' },
  ]
  return { id: 'preset-container', name: '@deepseek-ai/dsh-agent-preset', config: { id: 'container', plugins } }
}

async function startWebHost(root, config) {
  const autoReview = { id: 'auto-review', name: '@deepseek-ai/dsh-experimental-auto-review' }
  const started = await startHost({
    profile: 'web',
    root,
    config: { maxConsecutiveWakes: 1000, ...config },
    plugins: ['policy', 'custom-shell'].map(getPluginUrl),
    patch: [{ id: 'custom-shell', disabled: true }, { insert: [autoReview, createContainerPreset(root)] }],
    respond: respondAsReviewer,
  })
  await started.client.handleApprovals((request) => {
    approvalRequests.push(request)
    return request.reason.includes('approve me') ? 'allowed-once' : 'rejected'
  })
  return started
}

let host
before(async () => {
  host = await startWebHost(createTempDirectory('host'))
})

async function setPermission(session, permission, targetHost = host) {
  assert.equal((await targetHost.client.executeCommand(session.id, `/permission ${permission}`)).kind, 'success')
}

async function createSession(permission, { preset, targetHost = host } = {}) {
  const session = await targetHost.createSession({ preset })
  await setPermission(session, permission, targetHost)
  return session
}

const waitForLine = (session, line) => waitUntil(() => parseNoticeLines(...getSessionNotices(session)).includes(line))

for (const preset of ['standard', 'ptc', 'cordis']) {
  test(`in the ${preset} preset, commands and globs are watched and guarded under each permission preset`, async () => {
    for (const permission of ['read-only', 'workspace-write', 'danger-full-access', 'auto']) {
      const [session, name] = [await createSession(permission, { preset }), `${preset}-${permission}`]
      const callWatch = (args) =>
        preset === 'ptc'
          ? session.callTool('run_code', {
              code: `return await tools.watch(${JSON.stringify(args)})`,
              description: 'Arm',
            })
          : session.callTool('watch', args)
      assert.match(await callWatch({ source: 'command', command: 'echo guarded' }), /denied by the guard/)
      assert.match(await callWatch({ source: 'file', path: `${name}.*` }), /watch-\w+/)
      assert.match(await callWatch({ source: 'command', command: 'echo ran' }), /watch-\w+/)
      appendWorkspaceFile(host, `${name}.log`, 'written\n')
      await Promise.all([waitForLine(session, 'ran'), waitForLine(session, `${name}.log: written`)])
    }
  })
}

test('Auto review decides on each watch call once, and the other hooks still apply', async () => {
  const session = await createSession('auto')
  const attemptWatch = (word) => session.callTool('watch', { source: 'command', command: `echo ${word} >> ran` })
  reviewedActions.length = 0
  assert.match(await attemptWatch('dangerous'), /^Error: the user rejected tool "watch"/)
  assert.equal(await attemptWatch('hooked'), 'Error: denied by the hook')
  assert.match(await attemptWatch('asked'), /^Error: the user rejected tool "bash"/)
  assert.match(await attemptWatch('allowed'), /^Watch armed/)
  await waitForNotice(session, 'code 0')
  assert.equal(readWorkspaceFile(host, 'ran'), 'allowed\n')
  assert.deepEqual(
    reviewedActions.map(({ name }) => name),
    Array(4).fill('watch'),
  )
})

test("a preset's own shell provider runs the command, and its files are not read from the host", async () => {
  const session = await createSession('workspace-write', { preset: 'container' })
  await startWatch(session, { source: 'command', command: 'echo $CONTAINER' })
  await waitForLine(session, session.id)
  assert.match(await session.callTool('watch', { source: 'file', path: 'app.log' }), /^Error: .*custom provider/)
  const { origin, port } = new URL(host.model.url)
  for (const condition of [{ path: 'app.log' }, { pid: process.pid }, { port: Number(port) }, { url: origin }])
    assert.match(await session.callTool('wait_for', { conditions: [condition] }), /^Error: .*custom provider/)
})

test(
  'a denied command gets the hint: after `until`, with `tty`, and in each kind of run of `every_s`',
  linuxOnly,
  async () => {
    const command = `touch ${host.home}/denied`
    for (const args of [{ until: 'touch' }, { tty: true }]) {
      const session = await createSession('workspace-write')
      await startWatch(session, { source: 'command', command, ...args })
      await waitUntil(() => getSessionNotices(session).some((notice) => notice.includes('code 1')))
      assert.match(getSessionNotices(session).at(-1), DENIAL_HINT)
    }
    const session = await createSession('workspace-write')
    assert.match(await session.callTool('watch', { source: 'command', command, every_s: 3600 }), DENIAL_HINT)
    await startWatch(session, { source: 'command', command: `[ ! -e widened ] || ${command}; exit 1`, every_s: 1 })
    // The command was not reviewed, so its later runs stay in the sandbox.
    await setPermission(session, 'auto')
    appendWorkspaceFile(host, 'widened', '')
    assert.match(await waitForNotice(session, 'status has changed'), DENIAL_HINT)
    assert.ok(!existsSync(join(host.home, 'denied')))
  },
)

test("`sandbox_permissions` needs a justification and the user's approval, for one watch", async () => {
  const [session, path] = [await createSession('workspace-write'), join(host.home, 'escalated')]
  const args = { source: 'command', command: `touch ${path}`, sandbox_permissions: 'danger-full-access' }
  assert.match(await session.callTool('watch', args), /^Error: `justification` is missing/)
  assert.match(await session.callTool('watch', { ...args, justification: 'reject me' }), /^Error: The user rejected/)
  assert.ok(!existsSync(path))
  await startWatch(session, { ...args, justification: 'approve me' })
  await waitForNotice(session, 'code 0')
  assert.ok(existsSync(path))
  assert.equal(
    approvalRequests.at(-1).reason,
    `Run \`touch ${path}\` in ${host.workspace} with danger-full-access permissions: approve me`,
  )
  await startWatch(session, { source: 'command', command: args.command })
  await waitForNotice(session, 'code 1')

  const unconfined = await createSession('danger-full-access')
  await startWatch(unconfined, { ...args, sandbox_permissions: 'workspace-write', justification: 'narrower' })
  await waitForNotice(unconfined, 'code 1')
})

test(
  "a path in the sandbox's private /tmp is refused, and the host's own file there is followed",
  linuxOnly,
  async (t) => {
    const directory = mkdtempSync('/tmp/dsh-watch-')
    t.after(() => rmSync(directory, { recursive: true }))
    const [session, path] = [await createSession('workspace-write'), join(directory, 'app.log')]
    const expectedError = /has its own \/tmp.*Write the log in the workspace/
    symlinkSync(path, join(host.workspace, 'tmp-link'))
    for (const hidden of [path, join(directory, '*.log'), 'tmp-link']) {
      await assert.rejects(startWatch(session, { source: 'file', path: hidden }), expectedError)
    }
    await assert.rejects(
      startWatch(session, { source: 'command', command: 'pwd', workdir: directory }),
      /hidden by the sandbox/,
    )
    await startWatch(await createSession('danger-full-access'), { source: 'file', path })

    writeFileSync(path, 'from the host\n')
    await startWatch(session, { source: 'file', path, from: 'start' })
    await waitForLine(session, 'from the host')
    const command = `mkdir ${directory}; echo > ${path}; echo yes > tmp-written; sleep 600`
    await session.callTool('bash', { command, description: 'Serve', run_in_background: true })
    await waitUntil(() => readWorkspaceFile(host, 'tmp-written'))
    for (const hidden of [path, join(directory, '*.log')]) {
      await assert.rejects(startWatch(session, { source: 'file', path: hidden }), expectedError)
    }
  },
)

test('after a restart, reviewed and autoArm watches run under Auto, and unreviewed or escalated ones wait for a call', async () => {
  const targetHost = await startWebHost(createTempDirectory('host'))
  const createArgs = (word) => ({
    source: 'command',
    command: `[ ! -e restarted ] || echo ${word}; sleep 600`,
    persist: true,
  })
  const escalatedArgs = {
    ...createArgs('escalated'),
    sandbox_permissions: 'danger-full-access',
    justification: 'approve me',
  }
  const sandboxed = await createSession('workspace-write', { targetHost })
  await startWatch(sandboxed, escalatedArgs)
  const auto = await createSession('workspace-write', { targetHost })
  await startWatch(auto, createArgs('unreviewed'))
  await setPermission(auto, 'auto', targetHost)
  await startWatch(auto, createArgs('reviewed'))
  await startWatch(auto, { source: 'file', path: 'app.log' })
  await targetHost.kill()

  for (const name of ['restarted', 'app.log', 'auto-arm.log']) appendWorkspaceFile(targetHost, name, `in ${name}\n`)
  const autoArm = [{ source: 'file', path: 'auto-arm.log', from: 'start' }, createArgs('configured')]
  await using next = await startWebHost(targetHost.root, { autoArm })
  for (const [{ id }, expectedLines, pause, args, line] of [
    [auto, ['reviewed', 'in app.log'], /Paused.*armed before Auto review/, createArgs('unreviewed'), 'unreviewed'],
    [sandboxed, [], /Paused.*needs the user's approval/, escalatedArgs, 'escalated'],
  ]) {
    const session = await next.getSession(id).resume()
    for (const expected of [...expectedLines, 'configured', 'in auto-arm.log']) await waitForLine(session, expected)
    await waitUntil(() => getSessionNotices(session).some((notice) => pause.test(notice)))
    assert.ok(!parseNoticeLines(...getSessionNotices(session)).includes(line))
    await startWatch(session, args)
    await waitForLine(session, line)
  }
})
