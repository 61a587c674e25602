// The typed channel to Rust. Nothing thrown here may reach the addon or go unhandled: either would end the host.

import type { Addon, Content, HostEvent, HostRequest, Profile, RowDeclaration, RpcMessage, RpcResult } from '#generated'

type Call = (...args: unknown[]) => unknown
type Calls = Record<string, Call>

/** Rust rejects a lone surrogate, which JavaScript strings may hold. */
export const encode = (value: unknown): string =>
  JSON.stringify(value ?? null, (_key, item: unknown) => (typeof item === 'string' ? item.toWellFormed() : item))

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error))

export function warn(line: string): void {
  process.stderr.write(`dsh-watch: ${line}\n`)
}

export class Channel {
  readonly #addon: Addon
  readonly #pendingRequests = new Map<number, (result: RpcResult) => void>()
  /** Holds the process open while a request is pending. */
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref()
  #calls: Calls = {}
  #nextId = 0

  constructor(addon: Addon, profile: Profile) {
    this.#addon = addon
    addon.connect(
      encode(profile),
      (json) => void this.#handleMessage(json).catch((error: unknown) => warn(getErrorMessage(error))),
    )
  }

  setAdapters(calls: object): void {
    this.#calls = calls as Calls
  }

  startRow(rowId: string, config: unknown): RowDeclaration {
    return JSON.parse(this.#addon.startRow(rowId, encode(config))) as RowDeclaration
  }

  stopRow(rowId: string): void {
    this.#addon.stopRow(rowId)
  }

  sendEvent(event: HostEvent): void {
    try {
      this.#addon.sendEvent(encode(event))
    } catch (error) {
      warn(getErrorMessage(error))
    }
  }

  sendRequest<T>(request: HostRequest): Promise<T> {
    return new Promise((resolve, reject) => {
      const id = this.#nextId++
      this.#addon.sendRequest(id, encode(request))
      this.#keepAlive.ref()
      this.#pendingRequests.set(id, (result) =>
        'error' in result ? reject(new Error(result.error)) : resolve(result.value as T),
      )
    })
  }

  pushProcessOutput(watch: string, stream: number, chunk: Buffer): boolean {
    try {
      return this.#addon.pushProcessOutput(watch, stream, chunk)
    } catch (error) {
      warn(getErrorMessage(error))
      return true
    }
  }

  renderResult(tool: string, value: unknown): Content[] {
    return JSON.parse(this.#addon.renderResult(tool, encode(value))) as Content[]
  }

  createActionView(value: unknown): unknown {
    return JSON.parse(this.#addon.createActionView(encode(value)))
  }

  async #handleMessage(json: string): Promise<void> {
    const message = JSON.parse(json) as RpcMessage
    if (message.type === 'call') {
      this.#addon.completeCall(message.id, await this.#runCall(message.method, message.arguments))
      return
    }
    this.#pendingRequests.get(message.id)?.(message.result)
    this.#pendingRequests.delete(message.id)
    if (this.#pendingRequests.size === 0) this.#keepAlive.unref()
  }

  async #runCall(method: string, args: unknown[]): Promise<string> {
    try {
      return encode({ value: (await (this.#calls[method] as Call)(...args)) ?? null })
    } catch (error) {
      return encode({ error: getErrorMessage(error) })
    }
  }
}
