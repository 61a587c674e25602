// A dsh plugin that measures the host from inside. It takes one JSON command per line on a Unix socket.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { createHistogram } from 'node:perf_hooks'
import { createInterface } from 'node:readline'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'

export const name = 'bench-probe'
export const inject = ['agents']

const PAD_BYTES = 10_000
const TICK_MS = 1
const TICKS_PER_MEMORY_SAMPLE = 5

function collectGarbage() {
  setFlagsFromString('--expose-gc')
  runInNewContext('gc')()
}

/** Samples the event loop and the resident memory, over one or more time intervals. */
class LoadMeter {
  #gaps = createHistogram()
  #rssAtStart = process.memoryUsage.rss()
  #rssPeak = this.#rssAtStart
  #timer
  #lastTick

  resume() {
    this.#lastTick = process.hrtime.bigint()
    this.#timer = setInterval(() => this.#recordTick(), TICK_MS)
  }

  pause() {
    clearInterval(this.#timer)
    this.#recordTick()
    this.#sampleMemory()
    const delayMs = (gapNs) => Math.max(0, gapNs / 1e6 - TICK_MS)
    return {
      p99Ms: delayMs(this.#gaps.percentile(99)),
      maxMs: delayMs(this.#gaps.max),
      extraBytes: this.#rssPeak - this.#rssAtStart,
    }
  }

  #recordTick() {
    const time = process.hrtime.bigint()
    this.#gaps.record(time - this.#lastTick)
    this.#lastTick = time
    if (this.#gaps.count % TICKS_PER_MEMORY_SAMPLE === 0) this.#sampleMemory()
  }

  #sampleMemory() {
    this.#rssPeak = Math.max(this.#rssPeak, process.memoryUsage.rss())
  }
}

export function apply(ctx, { socket }) {
  let meter
  const commands = {
    /** Returns when it called `followup`, on the monotonic clock that all processes share. */
    wakeAgent({ sessionId, text }) {
      const source = { kind: name, form: 'notice', summary: name }
      const message = { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
      const calledAt = process.hrtime.bigint()
      ctx.agents.get(sessionId).followup(message)
      return String(calledAt)
    },
    async drainPipe({ bytes }) {
      await once(spawn('head', ['-c', String(bytes), '/dev/zero']).stdout.resume(), 'end')
    },
    resumeMeter() {
      meter ??= new LoadMeter()
      meter.resume()
    },
    pauseMeter: () => meter.pause(),
    async padLog({ sessionId, bytes }) {
      const agent = ctx.agents.get(sessionId)
      const content = [{ type: 'text', text: 'x'.repeat(PAD_BYTES) }]
      // The log keeps every change to the inbox.
      for (let written = 0; written < bytes; written += PAD_BYTES) {
        const id = randomUUID()
        agent.inject({ id, role: 'user', content, source: { kind: name, form: 'notice', summary: name } })
        agent.inbox.remove(id)
      }
      await ctx.root.sessions.flush(agent.session)
    },
    readMemoryUsage() {
      collectGarbage()
      return process.memoryUsage()
    },
    async loadRows({ modules }) {
      const startedAt = performance.now()
      for (const module of modules) await ctx.root.plugin({ ...(await import(module)) })
      return performance.now() - startedAt
    },
    readCpuUsage() {
      const { user, system } = process.cpuUsage()
      return { usedMs: (user + system) / 1000, elapsedMs: performance.now() }
    },
  }

  const server = createServer((connection) => {
    createInterface({ input: connection }).on('line', async (line) => {
      const { command, args } = JSON.parse(line)
      connection.write(`${JSON.stringify((await commands[command](args)) ?? null)}\n`)
    })
  })
  ctx.effect(() => {
    server.listen(socket)
    return () => server.close()
  })
}
