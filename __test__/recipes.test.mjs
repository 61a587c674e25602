// Runs the files in recipes/. The feed has no API address of its own, so it can reach only the mock that it is given.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { test } from 'node:test'
import { promisify } from 'node:util'
import { GitHub } from '../recipes/ecosystem-watcher/github.mjs'
import { getNotices, parseNoticeLines } from '../scripts/harness/clients/notices.mjs'
import { queryStore } from '../scripts/harness/clients/store.mjs'
import { DshProcess } from '../scripts/harness/host/dsh-process.mjs'
import { createHostEnv } from '../scripts/harness/host/environment.mjs'
import { ensureProfile } from '../scripts/harness/host/home.mjs'
import { ScriptedModel } from '../scripts/harness/model/model.mjs'
import { createTempDirectory } from '../scripts/harness/util/scratch.mjs'
import { waitUntil } from '../scripts/harness/util/time.mjs'
import { resolveProjectPath } from '../scripts/lib/project.mjs'

const DAY_SECONDS = 86_400
const MINUTE_MS = 60_000
const TOPIC = 'dsh-plugin'

const readRecipeFile = (...parts) => readFileSync(resolveProjectPath('recipes', ...parts), 'utf8')
const getEpochSeconds = () => Math.floor(Date.now() / 1000)
const parseNames = (lines) => lines.filter(Boolean).map((line) => JSON.parse(line).name)

/** GitHub's repository search on loopback. Each entry of `faults`, `{status, headers, body}`, alters one response. */
async function startMockGitHub(t) {
  const repositories = []
  const mock = {
    requests: [],
    faults: [],
    addRepository(name, age = 0) {
      const created_at = new Date((getEpochSeconds() - age) * 1000).toISOString()
      repositories.push({ id: repositories.length + 1, full_name: name, created_at, description: 'Two\nlines' })
    },
  }
  function handleSearch(url) {
    const [, topic, from, to] = /^topic:(\S+) created:([\d:T-]+Z)\.\.([\d:T-]+Z)$/.exec(url.searchParams.get('q'))
    const isInRange = (time) => time >= Date.parse(from) && time <= Date.parse(to)
    const found = repositories.filter(({ created_at }) => topic === TOPIC && isInRange(Date.parse(created_at)))
    const page = Number(url.searchParams.get('page') ?? 1)
    const size = Math.min(100, url.searchParams.get('per_page') ?? 30)
    if (page * size > 1000) return { status: 422, body: { message: 'Beyond the cap' } }
    url.searchParams.set('page', page + 1)
    return {
      status: 200,
      headers: page * size < Math.min(found.length, 1000) ? { link: `<${url}>; rel="next"` } : {},
      body: {
        total_count: found.length,
        incomplete_results: false,
        items: found.slice((page - 1) * size, page * size),
      },
    }
  }
  const server = createServer((request, response) => {
    mock.requests.push(request)
    const [defaultResponse, fault] = [handleSearch(new URL(request.url, mock.url)), mock.faults.shift()]
    if (fault?.shouldDisconnect) return response.destroy()
    response.writeHead(fault?.status ?? defaultResponse.status, { ...defaultResponse.headers, ...fault?.headers })
    response.end(JSON.stringify({ ...defaultResponse.body, ...fault?.body }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  return Object.assign(mock, { url: `http://127.0.0.1:${server.address().port}` })
}

/** Searches the last day, and records the pauses instead of taking them. */
function searchLastDay(github, pauses = []) {
  const client = new GitHub({ api: github.url, pause: async (ms) => pauses.push(ms) })
  return client.search(TOPIC, getEpochSeconds() - DAY_SECONDS, getEpochSeconds())
}

function runFeed(cwd, ...args) {
  const feed = resolveProjectPath('recipes', 'ecosystem-watcher', 'feed.mjs')
  return promisify(execFile)(process.execPath, [feed, '--topic', TOPIC, '--once', ...args], { cwd })
}

async function pollOnce(github, directory, ...args) {
  const { stdout } = await runFeed(directory, '--api', github.url, ...args)
  return parseNames(stdout.split('\n'))
}

/** Installs `patch` as in the READMEs. `bootDaemon` runs the systemd unit's command line, with stdin closed. */
async function installDaemon(t, patch) {
  const root = createTempDirectory('recipe')
  const [home, workspace] = [join(root, 'home'), join(root, 'workspace')]
  const TMPDIR = join(workspace, '.tmp')
  mkdirSync(TMPDIR, { recursive: true })
  writeFileSync(join(await ensureProfile(home, 'daemon'), 'cordis.patch.yml'), patch)
  const model = await ScriptedModel.start()
  t.after(() => model.close())
  const [, commandLine] = /^ExecStart=\/usr\/bin\/env dsh (.*)$/m.exec(readRecipeFile('systemd', 'dsh-watch@.service'))

  function bootDaemon() {
    const env = { ...createHostEnv(home, model.url), TMPDIR }
    const dsh = new DshProcess(commandLine.replace('%i', 'daemon').split(' '), { cwd: workspace, env })
    dsh.child.stdin.end()
    t.after(() => dsh.child.kill('SIGKILL'))
    return dsh
  }
  return {
    home,
    workspace,
    model,
    bootDaemon,
    getReceivedLines: () => parseNoticeLines(...model.requests.flatMap(getNotices)),
  }
}

test('the feed prints nothing on its first run, then prints each new repository once', async (t) => {
  const [github, directory] = [await startMockGitHub(t), createTempDirectory('feed')]
  github.addRepository('old/one', DAY_SECONDS)
  assert.deepEqual(await pollOnce(github, directory), [])
  github.addRepository('new/one')
  github.addRepository('tagged/late', 2 * DAY_SECONDS)
  github.addRepository('too/old', 8 * DAY_SECONDS)
  assert.deepEqual(await pollOnce(github, directory), ['tagged/late', 'new/one'])
  assert.deepEqual(await pollOnce(github, directory), [])
})

test('an incomplete first search causes no flood later', async (t) => {
  const [github, directory] = [await startMockGitHub(t), createTempDirectory('feed')]
  github.addRepository('old/one', DAY_SECONDS)
  github.faults.push({ body: { incomplete_results: true, items: [] } })
  assert.deepEqual(await pollOnce(github, directory), [])
  github.addRepository('new/one')
  assert.deepEqual(await pollOnce(github, directory), ['new/one'])
})

test('after downtime the feed searches the whole gap until that is complete, then prunes its state', async (t) => {
  const [github, directory] = [await startMockGitHub(t), createTempDirectory('feed')]
  await pollOnce(github, directory, '--lookback-days', '30')
  github.addRepository('in/gap', 20 * DAY_SECONDS)
  github.faults.push({ body: { incomplete_results: true, items: [] } })
  assert.deepEqual(await pollOnce(github, directory), [])
  assert.deepEqual(await pollOnce(github, directory), ['in/gap'])
  assert.deepEqual(JSON.parse(readFileSync(join(directory, 'seen.json'))).seen, {})
  assert.deepEqual(await pollOnce(github, directory, '--lookback-days', '30'), [])
})

test('the feed sends a User-Agent, and sends a token only from a file', async (t) => {
  const [github, directory] = [await startMockGitHub(t), createTempDirectory('feed')]
  writeFileSync(join(directory, 'token'), 'made-up\n')
  await pollOnce(github, directory)
  await pollOnce(github, directory, '--token-file', 'token')
  const [plain, signed] = github.requests.map(({ headers }) => headers)
  assert.deepEqual([plain.authorization, signed.authorization], [undefined, 'Bearer made-up'])
  assert.equal(plain.accept, 'application/vnd.github+json')
  assert.match(plain['user-agent'], /^dsh-watch/)
})

test('the feed has no API address of its own', async () => {
  for (const file of ['feed.mjs', 'github.mjs']) assert.doesNotMatch(readRecipeFile('ecosystem-watcher', file), /:\/\//)
  await assert.rejects(runFeed(createTempDirectory('feed')), { code: 1, stderr: /--api must be/ })
})

test('a restart does not shorten a rate-limit delay', async (t) => {
  const [github, directory] = [await startMockGitHub(t), createTempDirectory('feed')]
  github.faults.push({ status: 429, headers: { 'retry-after': '3600' } })
  for (const reason of [/HTTP 429/, /an earlier run/]) {
    const running = runFeed(directory, '--api', github.url)
    const [stderrChunk] = await once(running.child.stderr, 'data')
    running.child.kill('SIGKILL')
    await assert.rejects(running)
    assert.match(stderrChunk, reason)
  }
  assert.equal(github.requests.length, 1)
})

test('a search follows pages, and splits its dates to get past 1,000 results', async (t) => {
  const github = await startMockGitHub(t)
  for (let index = 0; index < 2345; index++) github.addRepository(`many/${index}`, index * 30)
  const { items, complete } = await searchLastDay(github)
  assert.deepEqual([items.length, new Set(items.map(({ id }) => id)).size, complete], [2345, 2345, true])
})

test('a link to another server is not followed', async (t) => {
  const [github, other] = [await startMockGitHub(t), await startMockGitHub(t)]
  github.faults.push({ headers: { link: `<${other.url}/search/repositories>; rel="next"` } })
  await assert.rejects(searchLastDay(github), /another server/)
  assert.equal(other.requests.length, 0)
})

test('a search pauses for as long as the rate-limit headers require', async (t) => {
  const [github, pauses] = [await startMockGitHub(t), []]
  const exhaustedHeaders = {
    date: new Date(1e12).toUTCString(),
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset': 1e9 + 40,
  }
  github.faults.push({ status: 403, headers: { 'retry-after': '7' } }, { status: 403, headers: exhaustedHeaders })
  github.faults.push({ status: 200, headers: exhaustedHeaders })
  assert.ok((await searchLastDay(github, pauses)).complete)
  assert.deepEqual(pauses, [7000, 41_000, 41_000])
})

test('a search with no rate-limit headers backs off from one minute, then fails', async (t) => {
  const [github, pauses] = [await startMockGitHub(t), []]
  const secondary = { status: 403, body: { message: 'secondary rate limit' } }
  github.faults.push(secondary, { status: 429 }, { status: 502 }, { shouldDisconnect: true }, secondary)
  await assert.rejects(searchLastDay(github, pauses), /The search failed after 5 attempts: HTTP 403/)
  assert.deepEqual(
    pauses.map((ms) => ms / MINUTE_MS),
    [1, 2, 4, 8, 16],
  )
})

test('a permanent error is not retried', async (t) => {
  const github = await startMockGitHub(t)
  for (const status of [401, 403, 422]) {
    github.faults.push({ status })
    await assert.rejects(searchLastDay(github), new RegExp(`rejected the search: HTTP ${status}`))
  }
  assert.equal(github.requests.length, 3)
})

test('the ecosystem watcher wakes its daemon with a new repository', async (t) => {
  const github = await startMockGitHub(t)
  const patch = readRecipeFile('ecosystem-watcher', 'cordis.patch.yml').replace(
    /--api \S+/,
    `--api ${github.url} --interval-seconds 0.1`,
  )
  assert.deepEqual(patch.match(/\w+:\/\/\S+/g), [github.url])
  const { workspace, model, bootDaemon, getReceivedLines } = await installDaemon(t, patch)
  cpSync(resolveProjectPath('recipes', 'ecosystem-watcher'), workspace, {
    recursive: true,
    filter: (path) => !path.endsWith('.yml'),
  })
  github.addRepository('old/one', DAY_SECONDS)

  const dsh = bootDaemon()
  await dsh.raceWithExit(model.waitForRequest('ECOSYSTEM.md'))
  await waitUntil(() => existsSync(join(workspace, 'seen.json')))
  github.addRepository('new/one')
  await dsh.raceWithExit(model.waitForRequest('new/one'))
  assert.deepEqual(parseNames(getReceivedLines()), ['new/one'])
})

test('log triage journals its answer, stops cleanly, and receives the lines written while it was down', async (t) => {
  const { home, workspace, model, bootDaemon } = await installDaemon(
    t,
    readRecipeFile('log-triage', 'cordis.patch.yml'),
  )
  const appendLog = (text) => appendFileSync(join(workspace, 'app.log'), text)
  model.addResponder(({ text }) => (text.includes('> ERROR') ? 'URGENT payments are down.' : undefined))

  const dsh = bootDaemon()
  await dsh.raceWithExit(model.waitForRequest('TRIAGE.md'))
  await waitUntil(() => queryStore({ home }, 'daemon', 'SELECT 1 FROM watches').length > 0)
  appendLog('INFO started\nERROR GET /favicon.ico\nERROR payments\n')
  await waitUntil(() => dsh.stdout.includes('URGENT payments are down.'))
  dsh.child.kill('SIGTERM')
  assert.deepEqual(await dsh.exited, { code: 0, signal: null })

  appendLog('FATAL while down\n')
  await bootDaemon().raceWithExit(model.waitForRequest('FATAL while down'))
  const rows = model.requests.flatMap(getNotices).flatMap((notice) => notice.match(/^[>#].*/gm) ?? [])
  assert.deepEqual(
    rows.map((row) => row.replace(/^#\w+ /, '')),
    ['> ERROR payments', 'new', '> FATAL while down', 'new'],
  )
})
