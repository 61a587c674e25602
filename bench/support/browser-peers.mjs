// @playwright/mcp and agent-browser, each with its default settings, on the same Chromium as dsh-watch.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { findChromium, LOOPBACK_ONLY_FLAG } from '../../scripts/harness/browser/browser.mjs'
import { createTempDirectory } from '../../scripts/harness/util/scratch.mjs'
import { resolveProjectPath, runProgram } from '../../scripts/lib/project.mjs'

const PEERS = ['@playwright/mcp@0.0.88', 'agent-browser@0.41.2']
const INSTALL_PREFIX = resolveProjectPath('.host', 'peers')
const resolvePeerPath = (...parts) => join(INSTALL_PREFIX, 'node_modules', ...parts)
const CHROMIUM_FLAGS = [
  LOOPBACK_ONLY_FLAG,
  ...['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'],
  ...(process.getuid() === 0 ? ['--no-sandbox'] : []),
]

export function ensurePeers() {
  if (existsSync(resolvePeerPath('agent-browser'))) return
  runProgram('npm', ['install', '--silent', '--ignore-scripts', '--prefix', INSTALL_PREFIX, ...PEERS])
}

export async function startPlaywrightMcp() {
  const cwd = createTempDirectory('playwright')
  const launchOptions = { executablePath: findChromium(), headless: true, args: CHROMIUM_FLAGS }
  const browser = { browserName: 'chromium', isolated: true, launchOptions }
  writeFileSync(join(cwd, 'config.json'), JSON.stringify({ browser }))
  const args = [resolvePeerPath('@playwright', 'mcp', 'cli.js'), '--config=config.json', '--viewport-size=1280x800']
  const server = spawn(process.execPath, args, { cwd, stdio: ['pipe', 'pipe', 'inherit'] })
  const lines = createInterface({ input: server.stdout })[Symbol.asyncIterator]()
  const sendMessage = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  async function sendRequest(method, params) {
    sendMessage({ id: 1, method, params })
    for (;;) {
      const { id, result, error } = JSON.parse((await lines.next()).value)
      if (error || result?.isError) throw new Error(JSON.stringify(error ?? result))
      if (id === 1) return result.content?.[0].text
    }
  }
  const clientInfo = { name: 'bench', version: '1' }
  await sendRequest('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo })
  sendMessage({ method: 'notifications/initialized' })
  const callTool = (name, args) => sendRequest('tools/call', { name, arguments: args })
  return {
    open: (url) => callTool('browser_navigate', { url }),
    click: (target) => callTool('browser_click', { target }),
    snapshot: () => callTool('browser_snapshot', {}),
    close: () => once(server.stdin.end() && server, 'exit'),
  }
}

export function startAgentBrowser() {
  const program = resolvePeerPath('agent-browser', 'bin', `agent-browser-${process.platform}-${process.arch}`)
  chmodSync(program, 0o755)
  const env = {
    PATH: process.env.PATH,
    HOME: createTempDirectory('ab'),
    AGENT_BROWSER_NO_VERSION_CHECK: '1',
    AGENT_BROWSER_EXECUTABLE_PATH: findChromium(),
    AGENT_BROWSER_ARGS: CHROMIUM_FLAGS.join('\n'),
  }
  const runCommand = async (...args) => (await promisify(execFile)(program, args, { env, maxBuffer: 2 ** 26 })).stdout
  return {
    open: (url) => runCommand('open', url),
    click: (selector) => runCommand('click', selector),
    snapshot: () => runCommand('snapshot'),
    close: () => runCommand('close'),
  }
}
