// Drives the web profile through the HTTP API that its browser UI uses.
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import WebSocket from 'ws'
import { waitUntil } from '../util/time.mjs'

export const WEB_OVERLAY_PATH = join(import.meta.dirname, '..', 'host', 'web-overlay.yml')

export class WebClient {
  static launchArguments = ['--patch', WEB_OVERLAY_PATH, '--no-open', '--port', '0']

  /** The URL that the host printed, with its login token. */
  loginUrl
  origin
  cookie

  static async connect(dsh) {
    const client = new WebClient()
    const printedUrl = new Promise((resolve) => {
      dsh.onLine((line) => line.startsWith('dsh web: http') && resolve(line.split(' ')[2]))
    })
    client.loginUrl = await dsh.raceWithExit(printedUrl)
    client.origin = new URL(client.loginUrl).origin
    const login = await fetch(client.loginUrl, { redirect: 'manual' })
    client.cookie = login.headers.get('set-cookie')?.split(';')[0]
    if (!client.cookie) throw new Error(`The login returned HTTP ${login.status} and no cookie.`)
    return client
  }

  /** `args` is keyed by the parameter names of the host's method. */
  async callMethod(method, args = {}) {
    const response = await fetch(`${this.origin}/api/${method}`, {
      method: 'POST',
      headers: { cookie: this.cookie, 'content-type': 'application/json' },
      body: JSON.stringify({ type: 'client-request', rpcId: randomUUID(), method, payload: { args } }),
    })
    if (!response.ok) throw new Error(`${method} returned HTTP ${response.status}: ${await response.text()}`)
    const { ok, value, error } = (await response.json()).result
    if (!ok) throw Object.assign(new Error(`${method} failed: ${error.message}`), { code: error.code })
    return value
  }

  /** Passes a stream's items to `onItem` until the host exits. Resolves to its first item. */
  subscribe(endpoint, args, onItem = () => {}) {
    const socket = new WebSocket(`ws://${new URL(this.origin).host}/api/remote.mux`, {
      headers: { cookie: this.cookie },
    })
    return new Promise((resolve, reject) => {
      socket.on('open', () => socket.send(JSON.stringify({ type: 'open', streamId: '1', endpoint, payload: { args } })))
      socket.on('error', reject)
      socket.on('message', (data) => {
        const { type, value, error } = JSON.parse(data)
        if (type === 'error') reject(new Error(`${endpoint} failed: ${error.message}`))
        if (type !== 'item') return
        resolve(value)
        onItem(value)
      })
    })
  }

  /** Responds to each approval request with `decide(request, sessionId)`: 'allowed-once' or 'rejected'. */
  async handleApprovals(decide) {
    const ready = this.subscribe('$events', {}, async ({ type, event, eventId, request, agentId }) => {
      if (type !== 'waterfall') return
      const isApproval = event === 'approval/request'
      const outcome = isApproval ? { kind: 'result', value: await decide(request, agentId) } : { kind: 'next' }
      const { clientId } = await ready
      // Fails if the host has already withdrawn the request.
      await this.callMethod('$events/result', { clientId, eventId, outcome }).catch(() => {})
    })
    await ready
  }

  async createSession({ preset, cwd }) {
    const { sessionId } = await this.callMethod('session/create', { request: { cwd, agentPreset: preset } })
    return sessionId
  }

  sendPrompt(sessionId, text) {
    const request = { requestId: randomUUID(), sessionId, mode: 'queue', content: [{ type: 'text', text }] }
    return this.callMethod('session/prompt', { request })
  }

  /** Runs a slash command. Resolves to `{kind, text}`. */
  async executeCommand(agentId, line) {
    return (await this.callMethod('commands/execute', { agentId, line, submittedAttachments: [] })).result
  }

  async waitForIdle(sessionId) {
    await waitUntil(async () => !(await this.#getSessionSummary(sessionId)).running)
  }

  /** Loads a session the way a browser tab does: by following it. */
  async resume(sessionId) {
    await this.subscribe('session/follow', { request: { address: { kind: 'session', sessionId } } })
    await waitUntil(async () => (await this.#getSessionSummary(sessionId)).agentAvailable)
  }

  /** Does not load the session. */
  async readEvents(sessionId) {
    const { asOfSeq } = await this.callMethod('session/projections', { request: { sessionId } })
    const request = { address: { kind: 'session', sessionId }, throughSeq: asOfSeq, maxMessages: 100_000 }
    const { records } = await this.callMethod('session/page', { request })
    return records.map(({ event }) => event)
  }

  async #getSessionSummary(sessionId) {
    const { items } = await this.callMethod('session/list', { _request: {} })
    const item = items.find((candidate) => candidate.sessionId === sessionId)
    if (!item) throw new Error(`The host does not list ${sessionId}.`)
    return item
  }
}
