import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { BOOT_TIMEOUT_MS, waitUntil } from '../util/time.mjs'

/** No proxy or user configuration is inherited. `DSH_HOME` lets util/scratch.mjs find a process that a test left. */
export const createServerEnv = (directory) => ({
  PATH: process.env.PATH,
  HOME: directory,
  DSH_HOME: join(directory, 'unused'),
})

/** Runs a server in `directory`. Resolves, once `readinessUrl` answers 200, to a function that kills it. */
export async function startServerProcess([program, ...args], directory, readinessUrl) {
  const child = spawn(program, args, { cwd: directory, env: createServerEnv(directory), stdio: 'pipe' })
  let output = ''
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text
    })
  }
  await once(child, 'spawn')
  const exited = once(child, 'exit')
  async function stopServer() {
    child.kill('SIGKILL')
    await exited
  }
  async function isReady() {
    if (child.exitCode !== null) throw new Error(`It exited with code ${child.exitCode}.`)
    return (await fetch(readinessUrl).catch(() => undefined))?.ok
  }
  try {
    await waitUntil(isReady, { timeout: BOOT_TIMEOUT_MS, interval: 100 })
  } catch (error) {
    await stopServer()
    throw new Error(`${program} did not start. ${error.message}\n${output}`)
  }
  return stopServer
}

/** Posts `body` as JSON, and throws unless the response is a success. */
export async function postJson(url, body, headers = {}) {
  const init = { method: 'POST', headers: { 'content-type': 'application/json', ...headers } }
  const response = await fetch(url, { ...init, body: JSON.stringify(body) })
  const text = await response.text()
  if (!response.ok) throw new Error(`${url} returned HTTP ${response.status}: ${text}`)
  return text ? JSON.parse(text) : undefined
}
