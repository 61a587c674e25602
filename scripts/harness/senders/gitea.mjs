// A real Gitea on loopback, with one user. It has no SSH server, and connects only to webhooks on loopback.
import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { userInfo } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { ensureGitea } from '../../setup/conda.mjs'
import { findFreePort } from '../util/ports.mjs'
import { createTempDirectory } from '../util/scratch.mjs'
import { createServerEnv, postJson, startServerProcess } from './server-process.mjs'

const [USER_NAME, PASSWORD, EMAIL] = ['tester', 'a-password-for-tests', 'tester@example.com']

const formatConfig = (directory, port) => `
RUN_USER = ${userInfo().username}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = ${process.getuid?.() === 0}
WORK_PATH = ${directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[oauth2]
ENABLED = false
`

export async function startGitea() {
  const [directory, port] = [createTempDirectory('gitea'), await findFreePort()]
  const [program, configPath, origin] = [ensureGitea(), join(directory, 'app.ini'), `http://127.0.0.1:${port}`]
  writeFileSync(configPath, formatConfig(directory, port))
  const runCommand = async (file, ...args) =>
    (await promisify(execFile)(file, args, { cwd: directory, env: createServerEnv(directory) })).stdout.trim()

  const stop = await startServerProcess([program, 'web', '--config', configPath], directory, `${origin}/api/healthz`)
  const userArgs = ['--username', USER_NAME, '--password', PASSWORD, '--email', EMAIL, '--must-change-password=false']
  await runCommand(program, 'admin', 'user', 'create', '--config', configPath, ...userArgs)
  const authorization = `Basic ${btoa(`${USER_NAME}:${PASSWORD}`)}`

  return {
    stop,
    /** Posts to a path under /api/v1/. */
    callApi: (path, body) => postJson(`${origin}/api/v1/${path}`, body, { authorization }),

    /** Pushes a first commit to the branch `main` of a repository with `git push`. Resolves to the commit's hash. */
    async pushCommit({ name, clone_url: cloneUrl }, message) {
      const runGit = (...args) => runCommand('git', '-C', join('clones', name), ...args)
      await runCommand('git', 'init', '--initial-branch=main', join('clones', name))
      await runGit(
        '-c',
        `user.name=${USER_NAME}`,
        '-c',
        `user.email=${EMAIL}`,
        'commit',
        '--allow-empty',
        '-m',
        message,
      )
      await runGit('-c', `http.extraHeader=Authorization: ${authorization}`, 'push', cloneUrl, 'main')
      return runGit('rev-parse', 'HEAD')
    },
  }
}
