// `wait_for` with default settings. The tests share one host, and each has its own session and file names.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdirSync, openSync, renameSync, rmSync, symlinkSync, writeSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { gzipSync } from 'node:zlib'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { getSessionNotices, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { callPageApi } from '../../scripts/harness/clients/ui.mjs'
import {
  parseCallbackUrl,
  parseConditionStates,
  startBashJob,
  startWait,
  waitForCondition,
  waitUntilMet,
} from '../../scripts/harness/clients/waits.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'
import { appendWorkspaceFile, buildFileWaitCommand, readWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'
import { getPluginUrl } from '../plugins/index.mjs'

let host
before(async () => {
  host = await startHost({ profile: 'web', plugins: [getPluginUrl('policy')] })
  // The first turn and the first command are slow, which would use up the short timeouts of the first tests.
  await (await host.createSession()).callTool('bash', { command: 'true', description: 'Warm up' })
})

const resolvePath = (name) => join(host.workspace, name)
const createFile = (name, content = '') => appendWorkspaceFile(host, name, content)
const isRunning = (text) => host.listProcesses().some(({ command }) => command.includes(text))

/** The messages that the model received, except prompts and timestamps. The host's own job notices count too. */
const listWakes = (session) =>
  session.requests
    .flatMap(({ blocks }) => blocks.filter(({ type }) => type === 'text').map(({ text }) => text))
    .filter((text) => !/^(CALL|Time sampled) /.test(text))

/** Starts a wait in a new session. */
async function startSessionWait(args) {
  const session = await host.createSession()
  return { session, ...(await startWait(session, args)) }
}

/** Asserts the number of wakes before that of a sentinel wait, which is later than any that is already due. */
async function assertWakeCount(session, expectedCount, delaySeconds) {
  const path = `sentinel-${session.id}`
  const { job } = await startWait(session, {
    conditions: [{ path }, ...(delaySeconds ? [{ after_s: delaySeconds }] : [])],
  })
  createFile(path)
  const notice = await waitForNotice(session, job)
  assert.deepEqual(listWakes(session).slice(expectedCount), [notice])
}

/** Resolves to the server's origin. */
async function startServer(t, handleRequest) {
  const server = createServer(handleRequest)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}`
}

/** Serves `state.status` and `state.body`, which the test may change. */
const startHttpServer = (t, state) => startServer(t, (_, response) => response.writeHead(state.status).end(state.body))

function spawnProcess(t, program, args) {
  const child = spawn(program, args, { cwd: host.workspace, stdio: ['pipe', 'ignore', 'ignore'] })
  t.after(() => child.kill())
  return child
}

async function emitEvent(...args) {
  const { code, stderr } = await runCli(host, ['emit', ...args])
  assert.equal(code, 0, stderr)
}

describe('wait_for', { concurrency: 6 }, () => {
  test('under any, the first condition wakes once, and neither the others nor the timeout wake later', async () => {
    const command = buildFileWaitCommand('loser-command')
    const conditions = [{ after_s: 3 }, { after_s: 5 }, { path: 'loser' }, { command }, { event: 'loser' }]
    const { session, job, text } = await startSessionWait({ conditions, mode: 'any', timeout_s: 5 })
    assert.deepEqual(parseConditionStates(await waitForNotice(session, job)), ['met', ...Array(4).fill('not met')])
    await waitUntil(() => !isRunning('loser-command'))
    createFile('loser')
    assert.equal((await fetch(parseCallbackUrl(text), { method: 'POST' })).status, 404)
    await assertWakeCount(session, 1, 3)
  })

  test('a timeout gives the last observation of each condition', async (t) => {
    const url = await startHttpServer(t, { status: 503, body: 'database is migrating' })
    const session = await host.createSession()
    await emitEvent('deploy.done', 'sha=old')
    const conditions = [
      { port: await findFreePort() },
      { url },
      { path: 'never' },
      { command: 'echo 2 replicas missing; exit 3' },
      { event: 'deploy.done', match: { sha: 'new' } },
      { path: '.' },
    ]
    const { job } = await startWait(session, { conditions, timeout_s: 3, note: 'then roll back' })
    const notice = await waitForNotice(session, job)
    assert.deepEqual(parseConditionStates(notice), [...Array(5).fill('not met'), 'met'])
    for (const expected of [
      /The wait .*timed out/,
      /^1\. .*connection refused/m,
      /^2\. .*HTTP 503.*\n> database is migrating$/m,
      /^3\. .*does not exist/m,
      /^4\. .*exit code 3.*\n> 2 replicas missing$/m,
      /^5\. .*differs at .sha/m,
      /^Your note: then roll back$/m,
    ])
      assert.match(notice, expected)
    await assertWakeCount(session, 1)
  })

  test('after_s and at hold at their time, and no earlier', async () => {
    const session = await host.createSession()
    const dueAt = Date.now() + 4000
    const at = `${new Date(dueAt + 8 * 3_600_000).toISOString().slice(0, -1)}[Asia/Shanghai]`
    const { job } = await startWait(session, { conditions: [{ at }, { after_s: 2 }] })
    assert.deepEqual(parseConditionStates(await waitForNotice(session, job)), ['met', 'met'])
    assert.ok(Date.now() >= dueAt)
  })

  test('a file that is still being written does not hold until its writer has finished', async () => {
    const { session, job } = await startSessionWait({ conditions: [{ path: 'model.bin' }] })
    const descriptor = openSync(resolvePath('model.bin'), 'w')
    writeSync(descriptor, 'x'.repeat(400))
    await waitForCondition(
      host,
      job,
      0,
      ({ state, summary }) => state === 'pending' && /open for writing/.test(summary),
    )
    writeSync(descriptor, 'x'.repeat(500))
    closeSync(descriptor)
    assert.match(await waitForNotice(session, job), /^1\. met: path model\.bin exists \(900 bytes\)$/m)
  })

  test('an empty file in a new directory wakes once, with the outcome and the note', async () => {
    const { session, job } = await startSessionWait({ conditions: [{ path: 'out/DONE' }], note: '然后发布' })
    mkdirSync(resolvePath('out'))
    createFile('out/DONE')
    assert.equal(
      await waitForNotice(session, job),
      `[watch wait · ${job}] The wait is satisfied.\n1. met: path out/DONE exists (an empty file)\nYour note: 然后发布`,
    )
    await assertWakeCount(session, 1)
  })

  test('a glob names its match, and paths can be awaited to change or to be gone', async () => {
    for (const name of ['config.json', 'build.lock']) createFile(name, 'old')
    const conditions = [
      { path: 'dist-*.whl' },
      { path: 'config.json', state: 'changed' },
      { path: 'build.lock', state: 'gone' },
    ]
    const { session, job, text } = await startSessionWait({ conditions })
    assert.deepEqual(parseConditionStates(text), Array(3).fill('pending'))
    createFile('wheel.partial', 'content')
    renameSync(resolvePath('wheel.partial'), resolvePath('dist-1.0.whl'))
    createFile('config.json', 'new')
    rmSync(resolvePath('build.lock'))
    assert.match(
      await waitForNotice(session, job),
      /1\. met: .*dist-1\.0\.whl.*\n2\. met: .*modified.*\n3\. met: .*does not exist/,
    )
  })

  test("a server's port is awaited to open, and then to close", async (t) => {
    const port = await findFreePort()
    const { session, job, text } = await startSessionWait({ conditions: [{ port }] })
    assert.match(text, /connection refused/)
    const server = spawnProcess(t, 'python3', ['-m', 'http.server', '--bind', '127.0.0.1', String(port)])
    assert.match(await waitForNotice(session, job), new RegExp(`^1\\. met: port ${port} open`, 'm'))
    const closing = await startWait(session, { conditions: [{ port, host: '127.0.0.1', state: 'closed' }] })
    server.kill()
    assert.match(await waitForNotice(session, closing.job), /^1\. met: .*closed \(connection refused\)/m)
    await assertWakeCount(session, 2)
  })

  test('a URL holds only once both its status and its body match', async (t) => {
    const state = { status: 503, body: '{"db":"up"}' }
    const url = await startHttpServer(t, state)
    const conditions = [
      { url, match: { db: 'up' } },
      { url, pattern: 'version.*2' },
      { url, status: 503 },
    ]
    const { session, job } = await startSessionWait({ conditions })
    await waitUntilMet(host, job, 2)
    Object.assign(state, { status: 200, body: '{"db":"down"}' })
    await waitForCondition(host, job, 0, ({ summary }) => summary.includes('`match` fails at `db`'))
    state.body = '{"db":"up","version":2}'
    assert.match(await waitForNotice(session, job), /^1\. met: .*HTTP 200.*\n> .*"version":2.*\n2\. met: /m)
  })

  test('a URL can have a compressed or endless body, and a redirect that a guard denies is not followed', async (t) => {
    const requestedPaths = new Set()
    const origin = await startServer(t, ({ url }, response) => {
      requestedPaths.add(url)
      if (url === '/gzip') response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('compiled'))
      else if (url === '/stream') response.write('data: 1\n\n')
      else response.writeHead(302, { location: '/guarded' }).end()
    })
    const conditions = [
      { url: `${origin}/gzip`, pattern: 'compiled' },
      { url: `${origin}/stream` },
      { url: `${origin}/moved` },
    ]
    const session = await host.createSession()
    const { job } = await startWait(session, { conditions })
    for (const index of [0, 1]) await waitUntilMet(host, job, index)
    await waitForCondition(host, job, 2, ({ summary }) => summary.includes('denied by the guard'))
    await session.callTool('job_kill', { job_id: job })
    assert.ok(!requestedPaths.has('/guarded'))
  })

  test('a process outside the sandbox is awaited until it exits, and only the exit is reported', async (t) => {
    const child = spawnProcess(t, 'grep', ['private-argument'])
    const { session, job, text } = await startSessionWait({ conditions: [{ pid: child.pid }] })
    assert.match(text, /still running/)
    child.stdin.end()
    const notice = await waitForNotice(session, job)
    assert.equal(notice.split('\n').slice(1).join('\n'), `1. met: pid ${child.pid} exited`)
    assert.doesNotMatch(text, /grep|private-argument/)
  })

  test('three jobs under all cause exactly one wake', async () => {
    const [session, names, conditions] = [await host.createSession(), ['lint', 'unit', 'build'], []]
    for (const name of names)
      conditions.push({ job_id: await startBashJob(session, `${buildFileWaitCommand(name)}; echo ${name} passed`) })
    const { job } = await startWait(session, { conditions })
    for (const index of [0, 1]) {
      createFile(names[index])
      await waitUntilMet(host, job, index)
    }
    createFile(names[2])
    const notice = await waitForNotice(session, job)
    assert.deepEqual(parseConditionStates(notice), Array(3).fill('met'))
    assert.match(notice, /> lint passed\n.*\n> unit passed\n.*\n> build passed/)
    await assertWakeCount(session, 1)
  })

  test('under all, a job that fails ends the wait early, and the other job keeps its own notice', async () => {
    const session = await host.createSession()
    const slowJob = await startBashJob(session, buildFileWaitCommand('slow'))
    const failingJob = await startBashJob(session, `${buildFileWaitCommand('fail')}; echo 3 tests failed; exit 2`)
    const { job } = await startWait(session, { conditions: [{ job_id: slowJob }, { job_id: failingJob }] })
    createFile('fail')
    const notice = await waitForNotice(session, job)
    assert.deepEqual(parseConditionStates(notice), ['not met', 'failed'])
    assert.match(notice, /exit code: 2.*\n> 3 tests failed/)
    await assertWakeCount(session, 1)
    createFile('slow')
    await waitUntil(() => listWakes(session)[2]?.includes(slowJob))
  })

  test("job_id also takes a watch's id", async () => {
    const session = await host.createSession()
    const watchJob = await startWatch(session, { source: 'file', path: 'until.log', until: 'DONE' })
    const { job } = await startWait(session, { conditions: [{ job_id: watchJob }] })
    createFile('until.log', 'DONE\n')
    assert.deepEqual(parseConditionStates(await waitForNotice(session, job)), ['met'])
  })

  test('watches and a wait under all cause exactly one wake, which has their own notices', async () => {
    const session = await host.createSession()
    const command = `${buildFileWaitCommand('covered-0')}; echo built`
    const jobs = [
      await startWatch(session, { source: 'command', command, exit_only: true }),
      (await startWait(session, { conditions: [{ path: 'covered-1' }] })).job,
      await startWatch(session, { source: 'file', path: 'covered-2', until: 'DONE' }),
    ]
    const { job } = await startWait(session, { conditions: jobs.map((job_id) => ({ job_id })) })
    const requestCount = session.requests.length
    for (const index of [0, 1]) {
      createFile(`covered-${index}`)
      await waitUntilMet(host, job, index)
    }
    createFile('covered-2', 'DONE\n')
    await waitForNotice(session, job)
    await session.waitForIdle()
    assert.equal(session.requests.length, requestCount + 1)
    for (const id of jobs) assert.match(listWakes(session).join('\n'), new RegExp(`^\\[watch .*${id}\\]`, 'm'))
  })

  test('a covered watch that has ended wakes the agent when the user stops the wait', async () => {
    const session = await host.createSession()
    const watchJob = await startWatch(session, { source: 'file', path: 'uncovered.log', until: 'DONE' })
    const { job } = await startWait(session, { conditions: [{ job_id: watchJob }, { path: 'never' }] })
    createFile('uncovered.log', 'DONE\n')
    await waitUntilMet(host, job, 0)
    await host.client.executeCommand(session.id, `/watches stop ${job}`)
    await waitForNotice(session, '> DONE')
  })

  test('a command is run again until it exits 0, and not afterwards', async () => {
    const command = 'echo x >> attempts; [ -e healthy ] && echo 3 of 3 ready'
    const { session, job } = await startSessionWait({ conditions: [{ command }] })
    await waitUntil(() => readWorkspaceFile(host, 'attempts').startsWith('x\nx\n'))
    createFile('healthy')
    assert.match(await waitForNotice(session, job), /^1\. met: .*exit code 0.*\n> 3 of 3 ready$/m)
    const attempts = readWorkspaceFile(host, 'attempts')
    await assertWakeCount(session, 1)
    assert.equal(readWorkspaceFile(host, 'attempts'), attempts)
  })

  test('a matching event and a post to the callback URL cause one wake, whatever the relay tools do', async () => {
    const conditions = [{ event: 'release' }, { event: 'ci.*', match: { sha: 'abc' } }]
    const { session, job, text } = await startSessionWait({ conditions })
    await session.callTool('relay_cancel_waits')
    await emitEvent('ci.failed', 'sha=other')
    await emitEvent('ci.passed', 'sha=abc')
    await waitUntilMet(host, job, 1)
    assert.equal((await fetch(parseCallbackUrl(text), { method: 'POST', body: 'built 1.2' })).status, 200)
    assert.match(await waitForNotice(session, job), /1\. met: .*built 1\.2.*2\. met: .*ci\.passed/s)
    await assertWakeCount(session, 1)
  })

  test('an event within the lookback holds at once, also after a cancelled wait had received it', async () => {
    const { session, job } = await startSessionWait({ conditions: [{ event: 'early' }, { path: 'never' }] })
    await emitEvent('early', 'run=7')
    await waitUntilMet(host, job, 0)
    await session.callTool('job_kill', { job_id: job })
    await startWait(session, { conditions: [{ event: 'early', lookback_s: 0 }] })
    assert.match(
      await session.callTool('wait_for', { conditions: [{ event: 'early' }] }),
      /^The wait is satisfied.*before this wait/s,
    )
    await assertWakeCount(session, 0)
  })

  test('a wait that holds already returns at once, with no job and no wake', async (t) => {
    const url = await startHttpServer(t, { status: 200, body: 'ok' })
    const session = await host.createSession()
    createFile('READY')
    const conditions = [
      { path: 'READY' },
      { path: 'never', state: 'gone' },
      { url },
      { port: Number(new URL(url).port) },
      { at: '2020-01-01T00:00:00Z' },
    ]
    const result = await session.callTool('wait_for', { conditions })
    assert.match(result, /^The wait is satisfied\. No wake follows/)
    assert.deepEqual(parseConditionStates(result), Array(5).fill('met'))
    assert.doesNotMatch(await session.callTool('job_list'), /running/)
    await assertWakeCount(session, 0)
  })

  test('a wait wakes an agent that has no credit left', async () => {
    const { session, job } = await startSessionWait({ conditions: [{ path: 'no-credit' }] })
    await startWatch(session, { source: 'file', path: 'credit.log' })
    for (const line of ['one', 'two', 'three']) {
      createFile('credit.log', `${line}\n`)
      await waitForNotice(session, `> ${line}`)
      await session.waitForIdle()
    }
    createFile('credit.log', 'four\n')
    await waitUntil(async () => {
      const { credits } = await callPageApi(host, { type: 'watches' })
      return credits.find((entry) => entry.session === session.id).delayReason === 'credit'
    })
    createFile('no-credit')
    await waitForNotice(session, job)
  })

  test('job_list shows a wait, and job_kill cancels it and its command without a wake', async () => {
    const conditions = [{ path: 'killed' }, { command: buildFileWaitCommand('killed-command') }]
    const { session, job } = await startSessionWait({ conditions, mode: 'any' })
    assert.match(await session.callTool('job_list'), new RegExp(`^${job} .*running.*wait_for: path killed exists`, 'm'))
    assert.ok(isRunning('killed-command'))
    await session.callTool('job_kill', { job_id: job })
    await waitUntil(() => !isRunning('killed-command'))
    createFile('killed')
    await assertWakeCount(session, 0)
  })

  test('status and /watches show each condition, and /watches stops a wait without a wake', async () => {
    const { session, job } = await startSessionWait({ conditions: [{ path: '.' }, { path: 'listed' }] })
    const expected = new RegExp(
      `${job}: waiting for all of 2 conditions.*met: path \\. .*pending: path listed exists: does not exist`,
      's',
    )
    assert.match((await host.client.executeCommand(session.id, '/watches')).text, expected)
    assert.match((await runCli(host, ['status'])).stdout, expected)
    const { watches } = (await runCli(host, ['status', '--json'])).json
    const { source, wait } = watches.find((watch) => watch.job === job)
    assert.deepEqual(
      [source, wait.mode, wait.conditions.map(({ state }) => state)],
      ['wait', 'all', ['met', 'pending']],
    )

    assert.match((await host.client.executeCommand(session.id, `/watches stop ${job}`)).text, /Stopped the wait/)
    createFile('listed')
    await session.sendPrompt('Well?')
    assert.match((await session.waitForRequest('Well?')).text, /The user stopped this/)
    assert.equal(getSessionNotices(session).length, 1)
  })

  test("the guards and hooks of the agent's own tools refuse each probe before it is made", async (t) => {
    let connectionCount = 0
    const server = createServer((_, response) => response.end()).on('connection', () => connectionCount++)
    await once(server.listen(0, '127.0.0.1'), 'listening')
    t.after(() => server.close())
    const { port } = server.address()
    const [session, url] = [await host.createSession(), `http://127.0.0.1:${port}`]
    const attemptWait = (...conditions) => session.callTool('wait_for', { conditions })
    createFile('secret')
    symlinkSync('secret', resolvePath('link'))
    createFile('guarded-port', `${port}`)
    for (const [condition, expected] of [
      [{ path: 'secret' }, /secrets are not for reading/],
      [{ path: 'link' }, /secrets are not for reading/],
      [{ command: 'echo guarded >> refused' }, /denied by the guard/],
      [{ command: 'echo hooked >> refused' }, /denied by the hook/],
      [{ url: `${url}/guarded` }, /denied by the guard/],
      [{ url: `${url}/hooked` }, /denied by the hook/],
      [{ port, host: '127.0.0.1' }, /this port is not for probing/],
    ]) {
      const result = await attemptWait({ command: 'echo allowed >> refused' }, condition)
      assert.match(result, /^Error: `conditions\[1\]`/)
      assert.match(result, expected)
    }
    const globResult = await attemptWait({ path: 'secre?' })
    assert.match(globResult, /pending: .*has no match that this agent may read/)
    assert.doesNotMatch(globResult, /secret/)
    await session.callTool('lose_shell')
    for (const condition of [{ port }, { url }, { command: 'echo shell-less >> refused' }])
      assert.match(await attemptWait(condition), /^Error: .*shell tool/)
    assert.deepEqual([connectionCount, readWorkspaceFile(host, 'refused')], [0, ''])
  })

  test('a pid or a /tmp path from inside the sandbox is refused', { skip: process.platform !== 'linux' }, async () => {
    const session = await host.createSession()
    const pid = Number.parseInt(
      await session.callTool('bash', { command: 'sleep 600 & echo $!', description: 'Start' }),
      10,
    )
    assert.match(await session.callTool('wait_for', { conditions: [{ pid }] }), /^Error: .*sandboxed command.*`job_id`/)
    assert.match(
      await session.callTool('wait_for', { conditions: [{ path: `/tmp/${session.id}` }] }),
      /^Error: .*its own \/tmp/,
    )
  })

  test("a bad condition is refused with the fix, and so is another session's job", async () => {
    const [session, { job }] = [await host.createSession(), await startSessionWait({ conditions: [{ path: 'never' }] })]
    for (const [conditions, expected] of [
      [[{ path: 'a', after_s: 5 }], /use `timeout_s`/],
      [[{ command: 'no-such-program' }], /No wake follows.*impossible: .*exit code 127/s],
      [[{ at: '2099-01-01 09:00' }], /has no time zone/],
      [[{ job_id: job }], /not one of this session's jobs/],
      [Array(21).fill({ path: 'a' }), /the limit is 20/],
    ])
      assert.match(await session.callTool('wait_for', { conditions }), expected)
    const { system, tools } = session.requests[0]
    assert.match(system, /wait_for/)
    assert.ok(Buffer.byteLength(JSON.stringify(tools.find(({ name }) => name === 'wait_for'))) < 1500)
  })
})
