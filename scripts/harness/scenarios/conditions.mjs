// Real targets for the conditions of `wait_for`. A condition is false until its target's `satisfy()` is called.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, openSync, renameSync, writeFileSync, writeSync } from 'node:fs'
import { createServer as createHttpServer } from 'node:http'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { startBashJob } from '../clients/waits.mjs'
import { findFreePort } from '../util/ports.mjs'
import { sendPostRequest } from './event-rounds.mjs'

const TOKEN = 'conditions-token'

/**
 * @typedef {object} Target
 * @property {object} condition an element of `conditions`
 * @property {() => unknown} satisfy makes the condition true; may return a promise
 * @property {string} [resource] the same condition for npm's `wait-on`
 */

/** Creates targets, and releases their servers and processes when it is disposed. */
export class TargetFactory {
  #disposables = new globalThis.DisposableStack()
  #readyPaths = new Set()
  #reservedPorts = new Set()
  #targetCount = 0
  #ingressAddress
  #origin

  static async start() {
    const factory = new TargetFactory()
    await factory.#startHttpServer()
    factory.#ingressAddress = `127.0.0.1:${await factory.#reservePort()}`
    return factory
  }

  /** The row that a host's patch needs for event targets. */
  get eventsRow() {
    return { id: 'dsh-watch-events', config: { ingressToken: TOKEN, ingressListen: this.#ingressAddress } }
  }

  createPath({ workspace }, content = '') {
    const path = join(workspace, this.#createName())
    return { condition: { path }, resource: `file:${path}`, satisfy: () => writeFileSync(path, content) }
  }

  createRenamedPath(host, content) {
    const target = this.createPath(host)
    const { path } = target.condition
    writeFileSync(`${path}.partial`, content)
    return { ...target, satisfy: () => renameSync(`${path}.partial`, path) }
  }

  createCommand(host) {
    const { condition, satisfy } = this.createPath(host)
    return { condition: { command: `test -e ${condition.path}` }, satisfy }
  }

  async createPort() {
    const [port, server] = [await this.#reservePort(), createServer((socket) => socket.destroy())]
    this.#disposables.defer(() => server.close())
    const satisfy = () => once(server.listen(port, '127.0.0.1'), 'listening')
    return { condition: { port }, resource: `tcp:127.0.0.1:${port}`, satisfy }
  }

  createUrl() {
    const path = `/${this.#createName()}`
    const url = this.#origin + path
    return { condition: { url }, resource: url, satisfy: () => this.#readyPaths.add(path) }
  }

  /** The process is outside the host's sandbox. It also exits when this process does, which closes its stdin. */
  createPid() {
    const child = spawn('cat', { stdio: ['pipe', 'ignore', 'ignore'] })
    this.#disposables.defer(() => child.kill())
    return { condition: { pid: child.pid }, satisfy: () => child.kill() }
  }

  /** The job blocks on a FIFO, so it exits without a polling delay. */
  async createJob({ workspace }, session) {
    const path = join(workspace, this.#createName())
    execFileSync('mkfifo', [path])
    const descriptor = this.#disposables.adopt(openSync(path, 'r+'), closeSync)
    const job = await startBashJob(session, `read -r line < ${path}`)
    return { condition: { job_id: job }, satisfy: () => writeSync(descriptor, '\n') }
  }

  /** `satisfy` rejects unless the host acknowledges the event. Repeated calls post duplicates of one event. */
  createEvent() {
    const type = this.#createName()
    const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
    const body = JSON.stringify({ type, source_event_id: type })
    const satisfy = async () => {
      const { status, text } = await sendPostRequest(`http://${this.#ingressAddress}/api/relay/events`, headers, body)
      if (status !== 200) throw new Error(`Posting the event ${type} returned HTTP ${status}: ${text}`)
    }
    return { condition: { event: type }, satisfy }
  }

  [Symbol.dispose]() {
    this.#disposables.dispose()
  }

  #createName() {
    return `target-${this.#targetCount++}`
  }

  async #reservePort() {
    const port = await findFreePort()
    if (this.#reservedPorts.has(port)) return this.#reservePort()
    this.#reservedPorts.add(port)
    return port
  }

  async #startHttpServer() {
    const server = createHttpServer(({ url }, response) =>
      response.writeHead(this.#readyPaths.has(url) ? 200 : 503).end(),
    )
    await once(server.listen(0, '127.0.0.1'), 'listening')
    this.#disposables.defer(() => server.close().closeAllConnections())
    this.#origin = `http://127.0.0.1:${server.address().port}`
  }
}
