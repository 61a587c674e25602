// Child processes: either spawned with raw pipes, whose output is pushed to Rust, or run by the shell provider.
import type { Readable } from 'node:stream'
import { finished } from 'node:stream/promises'
import type { ProcessExit, Processes, ProcessSpec, SandboxMode, WatchId } from '#generated'
import { findProvider, getProviderKind } from '../host/providers.js'
import { isAutoReviewed } from '../host/tool-pipeline.js'
import { type Agent, type Context, getAgent, type ProcessHandle, type ShellExecution } from '../host/types.js'
import { type Channel, getErrorMessage } from '../rpc/channel.js'

interface Child {
  handle: ProcessHandle
  outputs: Readable[]
}

/** How long output is read after the exit. Only a process that left the group holds a pipe for longer. */
const DRAIN_TIMEOUT_MS = 500

/** Rust has copied the chunk. Without this, a fast command's chunks take up to 50 MB until garbage collection. */
function releaseBuffer({ buffer, byteLength }: Buffer): void {
  const isUnshared = byteLength === buffer.byteLength && byteLength > Buffer.poolSize
  if (isUnshared && buffer instanceof ArrayBuffer) buffer.transfer(0)
}

const toExit = ({ exitCode, signal }: Awaited<ProcessHandle['done']>): ProcessExit =>
  exitCode === null ? { signal: signal ?? 'unknown' } : { code: exitCode }

export function createProcessesAdapter(root: Context, engine: Channel): Processes {
  const children = new Map<WatchId, Child>()
  const shellCommands = new Map<WatchId, { execution: ShellExecution; isDone: boolean }>()

  /** A provider may select its container or machine by the initiator, which the host sets for a tool's body. */
  function runAsAgent<T>(session: string, operation: (agent: Agent) => T): T {
    const agent = getAgent(root, session)
    return root.agents.withInitiator(agent, () => operation(agent))
  }

  const createPolicy = ({ session }: Agent, mode: SandboxMode) => ({ ...root.sandboxPolicy.resolve({ session }), mode })

  async function startChild({ terminal, keepsStdinOpen, ...spec }: ProcessSpec): Promise<Child> {
    if (terminal) {
      const handle = await root.subprocess.spawnTerminal({ ...spec, ...terminal })
      return { handle, outputs: [handle.output] }
    }
    const handle = root.subprocess.spawn({
      ...spec,
      stdio: { stdin: keepsStdinOpen ? 'pipe' : 'ignore', stdout: 'pipe', stderr: 'pipe' },
    })
    return { handle, outputs: [handle.stdout, handle.stderr] }
  }

  async function forwardOutput(watch: WatchId, { handle, outputs }: Child): Promise<ProcessExit> {
    let hasExited = false
    outputs.forEach((output, stream) => {
      output.on('error', () => {})
      output.on('data', (chunk: Buffer) => {
        if (!engine.pushProcessOutput(watch, stream, chunk) && !hasExited) output.pause()
        releaseBuffer(chunk)
      })
    })
    const exit = toExit(await handle.done)
    hasExited = true
    const drainTimeout = AbortSignal.timeout(DRAIN_TIMEOUT_MS)
    await Promise.allSettled([
      handle.terminate(),
      ...outputs.map((output) => finished(output.resume(), { signal: drainTimeout, writable: false })),
    ])
    for (const output of outputs) output.destroy()
    return exit
  }

  return {
    getExecutionEnvironment: (session) =>
      runAsAgent(session, (agent) => {
        const hasSandbox = findProvider(root, agent, 'shell')?.sandboxMode !== undefined
        return {
          shell: getProviderKind(root, agent, 'shell'),
          fs: getProviderKind(root, agent, 'fs'),
          sandboxMode: hasSandbox ? root.sandboxPolicy.resolve({ session: agent.session }).mode : null,
          isAutoReviewed: isAutoReviewed(root, agent),
        }
      }),
    confineArgv: (session, argv, mode) =>
      runAsAgent(session, async (agent) => {
        const confined = await root.sandbox.confine(argv, createPolicy(agent, mode))
        return { argv: confined.argv, denialSignatures: confined.denialSignatures ?? [] }
      }),
    startShellCommand: (watch, session, { sandboxMode, ...request }) =>
      runAsAgent(session, async (agent) => {
        const shell = findProvider(root, agent, 'shell') ?? root.shell
        const policy = sandboxMode ? { sandboxPolicy: createPolicy(agent, sandboxMode) } : {}
        const execution = await shell.execute(shell.resolve({ ...request, ...policy, onExpiry: 'none' }))
        const command = { execution, isDone: false }
        const markDone = (): void => {
          command.isDone = true
        }
        execution.done.then(markDone, markDone)
        shellCommands.set(watch, command)
      }),
    readShellOutput(watch, [stdoutOffset = 0, stderrOffset = 0]) {
      const command = shellCommands.get(watch)
      if (!command) throw new Error('the command has ended')
      const { execution, isDone } = command
      const { stdout, stderr } = execution.observed
      if (isDone) shellCommands.delete(watch)
      return {
        streams: [stdout.readFrom(stdoutOffset), stderr.readFrom(stderrOffset)],
        exit: isDone ? toExit(execution) : null,
        deniedMode: execution.sandbox?.denied ? execution.sandbox.mode : null,
      }
    },
    getPowershellArgv: (command) => root.shell.argv({ command }),
    async spawnProcess(watch, session, spec) {
      const child = await runAsAgent(session, () => startChild(spec))
      children.set(watch, child)
      void forwardOutput(watch, child)
        .catch((error: unknown) => ({ error: getErrorMessage(error) }))
        .then((exit) => engine.sendEvent({ type: 'processEnded', watch, exit }))
        .finally(() => children.delete(watch))
    },
    resumeOutput(watch) {
      for (const output of children.get(watch)?.outputs ?? []) output.resume()
    },
    terminateProcess(watch) {
      shellCommands.get(watch)?.execution.kill()
      return children.get(watch)?.handle.terminate()
    },
  }
}
