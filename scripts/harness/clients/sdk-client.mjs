// Drives the sdk profile: JSON-RPC, one message per line, on the host's stdin and stdout.
import { randomUUID } from 'node:crypto'
import { readStoredEvents } from './session-log.mjs'

export class SdkClient {
  static launchArguments = []

  #dsh
  #home
  #pending = new Map()
  #notifiedEvents = []

  static async connect(dsh, { home, workspace }) {
    const client = new SdkClient()
    client.#dsh = dsh
    client.#home = home
    dsh.onLine((line) => client.#handleLine(line))
    await client.callMethod('initialize', { cwd: workspace, provider: 'deepseek-official', model: 'deepseek-flash' })
    return client
  }

  callMethod(method, params) {
    const id = randomUUID()
    const response = new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }))
    this.#dsh.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`)
    return this.#dsh.raceWithExit(response)
  }

  async createSession({ preset }) {
    if (preset) throw new Error('Only the web profile has presets.')
    const sessionId = `session-${randomUUID()}`
    // The protocol has no "create": the first call that names a session creates it.
    await this.callMethod('session/working-directory/get', { sessionId })
    return sessionId
  }

  sendPrompt(sessionId, text) {
    return this.callMethod('session/prompt', { sessionId, contentBlocks: [{ type: 'text', text }] })
  }

  waitForIdle(sessionId) {
    return this.callMethod('session/wait', { sessionId })
  }

  resume(sessionId) {
    return this.callMethod('session/resume', { sessionId })
  }

  /** The stored log, followed by the events that the host has sent as notifications but not yet written. */
  readEvents(sessionId) {
    const stored = readStoredEvents(this.#home, sessionId)
    const lastStored = stored.at(-1)?.seq ?? -1
    const unwritten = this.#notifiedEvents.filter(
      (entry) => entry.sessionId === sessionId && entry.event.seq > lastStored,
    )
    return [...stored, ...unwritten.map(({ event }) => event)]
  }

  shutDown() {
    this.callMethod('shutdown').catch(() => {}) // The exit status reports a failure.
  }

  // A line that is not JSON throws on purpose: stdout is reserved for the protocol, so a plugin must not print.
  #handleLine(line) {
    const { id, method, params, result, error } = JSON.parse(line)
    if (method === 'session.event') this.#notifiedEvents.push(params)
    if (method) return
    const { resolve, reject } = this.#pending.get(id)
    this.#pending.delete(id)
    if (error) reject(new Error(error.message))
    else resolve(result)
  }
}
