import { writeFileSync } from 'node:fs'
import { join } from 'node:path'

export const title = 'A command is polled, and only its outcome costs a request'

export async function runDemo({ host, session, printStep }) {
  const status = join(host.workspace, 'status')
  writeFileSync(status, 'queued\n')
  const args = { source: 'command', command: 'cat status', every_s: 1, until: 'passed|failed' }
  printStep('arm', `watch ${JSON.stringify(args)}`)
  printStep('', await session.callTool('watch', args))
  printStep('write', 'passed')
  writeFileSync(status, 'passed\n')
  printStep('wake', (await session.waitForRequest('> passed')).text)
}
