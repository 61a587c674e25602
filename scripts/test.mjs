// npm test [-- name…]; names select real-host test files and skip the Rust tests.
import { spawn } from 'node:child_process'
import { globSync } from 'node:fs'
import { basename, join } from 'node:path'
import { run } from 'node:test'
import { spec } from 'node:test/reporters'
import { parseArguments, selectByName } from './lib/arguments.mjs'
import { BUILD_ALL_TARGETS_ARGS } from './lib/bundle.mjs'
import { exitWithError, projectRoot, resolveProjectPath, runProgram } from './lib/project.mjs'
import { ensureAlertmanager } from './setup/alertmanager.mjs'
import { ensureGitea, ensurePowerShell } from './setup/conda.mjs'
import { setUpProject } from './setup/index.mjs'
import { ensureSystemPackages } from './setup/system-packages.mjs'

const FILE_TIMEOUT_MS = 300_000
/** One more than CI's cores, so that a file that waits for a timer leaves no core idle. */
const FILE_CONCURRENCY = 3
/** These start first, so that the run ends with short files. Those that use Chromium alternate with the others. */
const SLOW_FILE_NAMES = 'browser resume restart page idle command approval daemon faults screenshots row permissions'
  .split(' ')
  .map((name) => `${name}.test.mjs`)

function getStartRank(file) {
  const index = SLOW_FILE_NAMES.indexOf(basename(file))
  return index === -1 ? SLOW_FILE_NAMES.length : index
}

const { names } = parseArguments()
const testFiles = globSync('**/*.test.mjs', { cwd: resolveProjectPath('__test__') }).sort()
const selected = selectByName(testFiles, names).map((file) => join('__test__', file))
if (selected.length === 0) exitWithError('There are no real-host tests in __test__.')

const withTests = names.length === 0
ensureSystemPackages('compiler')
// Compiles in parallel with the downloads. The build in `setUpProject` waits for Cargo's lock, and reports any failure.
if (withTests) spawn('cargo', BUILD_ALL_TARGETS_ARGS, { cwd: projectRoot, stdio: 'ignore' }).on('error', () => {})
ensureSystemPackages('faketime', 'curl', 'ps', 'mawk', 'git')
// The tests that run the wake scripts are for Unix only.
const env = withTests && process.platform !== 'win32' ? { DSH_WATCH_PWSH: ensurePowerShell() } : {}
// Installed now, while Cargo compiles. On other systems the test file installs them, or names what is missing.
if (process.platform === 'linux' && selected.some((file) => basename(file) === 'real-senders.test.mjs')) {
  ensureGitea()
  ensureAlertmanager()
}
// Unoptimised, so that it shares its build with the Rust tests. scripts/check-release.mjs runs the release build.
setUpProject({ debug: true, withTests })
if (withTests) runProgram('cargo', ['test', '--lib'], { env, stdout: 'inherit' })

const { getSharedInstallEnv } = await import('./harness/host/home.mjs')
// Node's cache of compiled code shortens each of about 200 host boots.
const testEnv = { ...getSharedInstallEnv(), NODE_COMPILE_CACHE: resolveProjectPath('target', 'node-cache') }
const abortController = new AbortController()
// When this script is signalled, the tests must exit before their directory is removed.
process.prependListener('exit', () => abortController.abort())
// `node --test` would sort the files by name.
run({
  files: selected.toSorted((left, right) => getStartRank(left) - getStartRank(right)),
  concurrency: FILE_CONCURRENCY,
  timeout: FILE_TIMEOUT_MS,
  cwd: projectRoot,
  env: { ...process.env, ...testEnv },
  signal: abortController.signal,
})
  .on('test:fail', () => {
    process.exitCode = 1
  })
  .compose(spec)
  .pipe(process.stdout)
