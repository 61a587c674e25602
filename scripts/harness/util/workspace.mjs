// Files in a host's workspace.
import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { waitUntil } from './time.mjs'

export const appendWorkspaceFile = (host, name, data) => appendFileSync(join(host.workspace, name), data)

export function readWorkspaceFile(host, name) {
  const path = join(host.workspace, name)
  return existsSync(path) ? readFileSync(path, 'utf8') : ''
}

/** Resolves once the output of `job` contains `text`, even if no notice was sent. Needs the `job-mirror` plugin. */
export const waitForJobOutput = (host, job, text) =>
  waitUntil(() => readWorkspaceFile(host, `${job}.out`).includes(text))

/** Shell code that waits until the test creates the file. */
export const buildFileWaitCommand = (name) => `until [ -e ${name} ]; do sleep 0.02; done`
