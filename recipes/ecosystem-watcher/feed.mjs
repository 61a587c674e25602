// Prints one line of JSON for each new repository with a topic. README.md lists the options.
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs, promisify } from 'node:util'
import { GitHub } from './github.mjs'

const DAY_SECONDS = 86_400
const MAX_DESCRIPTION_LENGTH = 200

const getEpochSeconds = () => Math.floor(Date.now() / 1000)
const getCreatedSeconds = (repository) => Date.parse(repository.created_at) / 1000
const writeStdout = promisify(process.stdout.write.bind(process.stdout))

function readOptions() {
  const { values } = parseArgs({
    options: {
      api: { type: 'string' },
      topic: { type: 'string' },
      state: { type: 'string', default: 'seen.json' },
      'token-file': { type: 'string' },
      'interval-seconds': { type: 'string', default: '900' },
      'lookback-days': { type: 'string', default: '7' },
      once: { type: 'boolean' },
    },
  })
  function parsePositiveOption(name) {
    if (!(Number(values[name]) > 0)) throw new Error(`--${name} must be a number above 0.`)
    return Number(values[name])
  }
  if (!URL.canParse(values.api)) throw new Error("--api must be the URL of GitHub's REST API.")
  if (!/^[a-z0-9-]+$/.test(values.topic ?? ''))
    throw new Error('--topic must be lowercase letters, digits and hyphens.')
  return {
    ...values,
    token: values['token-file'] && readFileSync(values['token-file'], 'utf8').trim(),
    intervalMs: parsePositiveOption('interval-seconds') * 1000,
    lookback: Math.ceil(parsePositiveOption('lookback-days') * DAY_SECONDS),
  }
}

function loadState({ state: path, topic, lookback }) {
  try {
    const stored = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined
    if (stored?.topic === topic) return stored
  } catch (error) {
    throw new Error(`${path} cannot be read (${error.message}). Delete it to start with empty state.`)
  }
  return {
    topic,
    /** The earliest creation time that is still searched. */
    from: getEpochSeconds() - lookback,
    /** Until one search has been complete, repositories created before this are recorded but not printed. */
    quietBefore: getEpochSeconds(),
    /** Creation times by repository id, which a rename does not change. */
    seen: {},
    /** In epoch milliseconds. Stored, so that a restart does not shorten a rate-limit delay. */
    pausedUntil: 0,
  }
}

function saveState(path, state) {
  writeFileSync(`${path}.new`, JSON.stringify(state), { flush: true })
  renameSync(`${path}.new`, path)
}

function formatLine({ full_name, html_url, created_at, stargazers_count, description }) {
  const summary = description?.slice(0, MAX_DESCRIPTION_LENGTH)
  return `${JSON.stringify({ name: full_name, url: html_url, created_at, stars: stargazers_count, description: summary })}\n`
}

async function pollRepositories(github, state, lookback) {
  const to = getEpochSeconds()
  const { items, complete } = await github.search(state.topic, state.from, to)
  for (const repository of items.toSorted((a, b) => getCreatedSeconds(a) - getCreatedSeconds(b))) {
    if (repository.id in state.seen) continue
    if (getCreatedSeconds(repository) >= state.quietBefore) await writeStdout(formatLine(repository))
    state.seen[repository.id] = getCreatedSeconds(repository)
  }
  if (!complete) return console.error('The results were incomplete. The next poll covers the same dates again.')
  state.quietBefore = 0
  // Searches overlap, because a repository is often given its topics some days after it was created.
  state.from = Math.max(state.from, to - lookback)
  state.seen = Object.fromEntries(Object.entries(state.seen).filter(([, created]) => created >= state.from))
}

async function main() {
  const options = readOptions()
  const state = loadState(options)
  async function pause(ms, reason) {
    state.pausedUntil = Date.now() + ms
    saveState(options.state, state)
    console.error(`Waiting ${Math.ceil(ms / 1000)} s: ${reason}`)
    await sleep(ms)
  }
  const github = new GitHub({ api: options.api, token: options.token, pause })

  if (state.pausedUntil > Date.now()) await pause(state.pausedUntil - Date.now(), 'an earlier run was rate limited')
  for (;;) {
    await pollRepositories(github, state, options.lookback)
    // After printing, so that a crash between the two repeats a line and never loses one.
    saveState(options.state, state)
    if (options.once) return
    await sleep(options.intervalMs)
  }
}

main().catch((error) => {
  console.error(error.message)
  process.exitCode = 1
})
