// The part of dsh's API that the shim uses. The host publishes no types for this version.
import { readFileSync } from 'node:fs'
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Readable } from 'node:stream'
import type {
  ApprovalPrompt,
  ApprovalResponse,
  Content,
  Image,
  JobOutcome,
  PromptSection,
  RawTurnEnd,
  SandboxMode,
  ShellOutput,
  ShellRequest,
  Terminal,
} from '#generated'

export const FILTER = Symbol.for('cordis.filter')
export const ORIGINAL = Symbol.for('cordis.original')
const ROOT = Symbol.for('cordis.root')

/** A context returns a proxy of a service, with the instance at `ORIGINAL`. */
export interface Service {
  [ORIGINAL]?: Service
  ctx?: Context
}

/** The receiver of an event, which selects the listeners by their contexts. */
interface EventScope {
  [FILTER]: (listener: Context) => boolean
}

export interface HostMessage {
  id: string
  source: { kind: string }
}

export interface Session {
  id: string
  header: { id: string; origin?: string; parentSession?: string }
  /** How many events its log has. */
  seq: number
  /** How many of them a fork copied from its parent. */
  inheritedEventCount: number
  eventAt(seq: number): SessionEvent
}

export interface Agent {
  id: string
  status: 'idle' | 'running'
  session: Session
  inbox: {
    nextStep: HostMessage[]
    nextTurn: HostMessage[]
    splice(target: 'next-step' | 'next-turn', start: number, deleteCount: number, inserted: HostMessage[]): void
  }
  steer(message: HostMessage): void
}

export interface Execution {
  name: string
  callId: string
  rootCallId: string
  token: symbol
  signal: AbortSignal
  agent?: Agent
  concludeTurn(): void
}

export interface LoaderEntry {
  disabled: boolean
  fiber?: { state: number; inject: object; ctx: { get(service: string): unknown } }
  options: { id: string; name: string }
}

export interface ToolResult {
  isError: boolean
  error?: { message: string }
  content: Content[]
}

export interface ToolCall {
  name: string
  callId: string
  rootCallId?: string
  arguments: unknown
  agent: Agent
  signal: AbortSignal
  parent: symbol | { token: unknown }
}

export interface ToolPipeline {
  prepare(call: ToolCall): Promise<{ kind: string; exec: Execution }>
  dispatch(exec: Execution): Promise<object>
  complete(exec: Execution, outcome: object): Promise<ToolResult>
}

interface ToolDefinition {
  name: string
  parameters: { properties?: object }
}

export interface ShellExecution {
  done: Promise<void>
  exitCode: number | null
  signal: string | null
  sandbox?: { mode: SandboxMode; denied: boolean }
  observed: Record<'stdout' | 'stderr', { readFrom(offset: number): ShellOutput }>
  kill(): boolean
}

export interface JobHandle {
  id: string
  append(text: string, options: { gapBefore?: true }): void
}

export interface ProcessHandle {
  done: Promise<{ exitCode: number | null; signal: string | null }>
  terminate(): void | Promise<void>
}

interface SpawnSpec {
  argv: string[]
  cwd: string
  env: Record<string, string | undefined>
  graceMs: number
}

interface SandboxPolicy {
  mode: SandboxMode
}

type StepDecision = { kind: 'reject' } | { kind: 'enter'; messages: HostMessage[] }

export type SessionEvent =
  | { type: 'user/message'; data: HostMessage }
  | { type: 'assistant/message'; data: { message: { content: { type: string; text?: string }[] } } }
  | { type: 'tool/call'; data: { callId: string; name: string } }
  | { type: 'tool/ptc-dispatch-start'; data: { name: string } }
  | { type: 'tool/result'; data: { message: { toolCallId: string }; error?: { code: string } } }
  | { type: 'turn/start' }
  | { type: 'turn/end'; data: { turn: number; reason: RawTurnEnd } }

export interface AgentSpec {
  agentOptions: object
  setup(scope: Context): void
}

export interface AgentHandle {
  dispose(): Promise<void>
}

interface Events {
  'agent/created': (event: { agent: Agent }) => void
  'agent/disposed': (event: { agent: Agent }) => void
  'agent/inbox/claimed': (event: { agent: Agent; message: HostMessage }) => void
  'agent/inbox/discarded': (event: { agent: Agent; message: HostMessage }) => void
  'agent/inbox/inserted': (event: { agent: Agent }) => void
  'agent/turn-stopping': (event: { agent: Agent; signal: AbortSignal }) => Promise<void>
  'agent/status': (event: { agent: Agent; status: Agent['status'] }) => void
  'agent/pre-step': (
    step: { agent: Agent; messages: HostMessage[]; step: number; signal: AbortSignal },
    next: () => Promise<StepDecision>,
  ) => Promise<StepDecision>
  'credentials/reference-updated': (reference: string) => void
  'domain/changed': (change: { domain: string; table: string; operation: string; value?: unknown }) => void
  'session/event': (session: Session, event: SessionEvent) => void
  'tools/pre-execute': (this: EventScope, exec: Execution, next: () => Promise<object>) => Promise<object>
  'tools/execute': (exec: Execution, next: () => Promise<ToolResult>) => ToolResult | Promise<ToolResult>
}

export interface Context {
  /** A host has one of these two. Use `getRoot`. */
  [ROOT]?: Context
  root: Context
  fiber: { name: string; entry?: LoaderEntry }
  effect(start: () => () => void | Promise<void>): void
  inject(services: (keyof Context)[], use: (scope: Context) => void): void
  provide(name: string, service: object): void
  /** For a service that not every profile has. */
  get<Name extends keyof Context>(name: Name): Context[Name] | undefined
  on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): () => void
  waterfall(scope: EventScope, name: 'tools/pre-execute', exec: Execution, last: () => Promise<object>): Promise<object>

  acpAppStartup: unknown
  headlessStartup: unknown
  sdkAppStartup: unknown
  webStartup: unknown

  agentDefaultModel: { currentSelection(): object }
  agentPresets: { serviceFor<Name extends keyof Context>(agent: Agent, name: Name): Context[Name] | undefined }
  agents: {
    get(id: string): Agent | undefined
    list(): Agent[]
    roots?(): Agent[]
    withInitiator<T>(agent: Agent, operation: () => T): T
    create(spec: AgentSpec & { sessionId: string; meta: { cwd: string } }): Promise<AgentHandle>
    resume(spec: AgentSpec & { resumeSessionId: string }): Promise<AgentHandle>
  }
  appExit(code: number): void
  appReady: { onReady(listener: () => void): void }
  approval: {
    effectivePolicy(session: Session): string
    request(request: {
      agent: Agent | undefined
      toolName: string
      callId: string
      reason: string
      displayReason: ApprovalPrompt
      signal: AbortSignal
    }): Promise<ApprovalResponse>
  }
  attachments: { saveImage(image: { data: Buffer; mediaType: string; name: string }): Promise<Image> }
  commands: {
    register(command: {
      name: string
      description: string
      input: { hint: string }
      handler(call: { agent: Agent; rawInput: string }): Promise<{ kind: 'success' | 'error'; text: string }>
    }): void
  }
  connection: {
    authenticatedUrl?(baseUrl: string): string
    fetch: {
      register(route: {
        path: string
        methods: string[]
        requestBody: 'buffered'
        fetch(request: Request): Promise<Response>
      }): void
    }
  }
  credentials: { resolve(reference: string): Promise<{ value: string } | undefined> }
  goals: {
    get(agent: Agent): { id: string; revision: number; phase: string; activation: string } | undefined
    disarm(agent: Agent): unknown
    resume(agent: Agent, goal: { id: string; revision: number }): void
  }
  launchEnvironment: { getFrom(name: string, sources: string[]): { value: string } | undefined }
  loader: { entries(): Iterable<LoaderEntry>; import<Module>(name: string): Promise<Module> }
  permissionPresets: { current(session: Session): string }
  sessionTitle: { get(session: Session): { title: string } | undefined }
  webServer: {
    host: string
    port: number
    config: object
    getOrigin(): string
    register(route: {
      kind: 'prefix'
      auth: 'anonymous'
      path: string
      handler(request: IncomingMessage, response: ServerResponse): void
    }): () => void
  }
  fs: Service & { processPathFromHostPath(path: string): string | undefined }
  jobs: {
    start(spec: {
      kind: string
      label: string
      owner: string | undefined
      toolCall: { callId: string; rootCallId: string }
      run(handle: JobHandle): { cancel(reason?: string): void; done: Promise<JobOutcome> }
    }): string
    list(owner: string): { id: string; label: string; status: string; owner?: string }[]
    get(
      id: string,
      owner: string,
    ): { label: string; status: string; detail?: string; startedAt: number; output: { spillPaths?: string[] } }
    readAt(
      id: string,
      offset: number,
      owner: string,
    ): { chunks: { text: string; channel?: string; gapBefore?: boolean }[]; next: number; lossy: boolean }
    events: {
      subscribe(filter: { owner: string }, listener: (event: { id?: string; job?: { id: string } }) => void): () => void
    }
    wait(id: string, timeoutMs: number, owner: string | undefined, signal?: AbortSignal): Promise<{ status: string }>
  }
  profileContext: { name: string; home: string; dir: string; cwd: string; installAnchor: string }
  sandbox: Service & {
    /** Set if the operator has replaced the platform's sandbox program. */
    runnerCommand?: string[]
    confine(argv: string[], policy: SandboxPolicy): Promise<{ argv: string[]; denialSignatures?: string[] }>
  }
  sandboxPolicy: { resolve(scope: { session: Session }): SandboxPolicy }
  sessionController: { resolveAgent(id: string): Promise<{ error?: Error & { code: string } }> }
  sessionQuery: { listSessions(): Promise<{ header: Session['header'] }[]> }
  sessions: { flush(session: Session): Promise<boolean> }
  /** `sandboxMode` is absent on an executor that confines nothing; only the PowerShell one has `argv`. */
  shell: Service & {
    sandboxMode?: SandboxMode
    argv(spec: { command: string }): string[]
    resolve(request: Omit<ShellRequest, 'sandboxMode'> & { onExpiry: 'none'; sandboxPolicy?: SandboxPolicy }): object
    execute(spec: object): Promise<ShellExecution>
  }
  shellEnv: { collect(exec: Execution): Record<string, string> }
  subprocess: Service & {
    spawn(
      spec: SpawnSpec & { stdio: Record<string, 'pipe' | 'ignore'> },
    ): ProcessHandle & { stdout: Readable; stderr: Readable }
    spawnTerminal(spec: SpawnSpec & Terminal): Promise<ProcessHandle & { output: Readable }>
  }
  systemPrompt: {
    context(context: {
      name: string
      order: number
      text(scope: { agent?: Agent }): string
      interpolate: false
      required: true
    }): void
    section(section: Omit<PromptSection, 'text'> & { text: string | (() => string); interpolate: false }): void
  }
  tools: {
    get(name: string, agent: Agent): ToolDefinition | undefined
    getRegistration?(name: string, agent: Agent): ToolDefinition | undefined
    registered?(name: string, agent: Agent): ToolDefinition | undefined
    checkGuards?: unknown
    setRoot?: unknown
    register(tool: {
      name: string
      description: string
      parameters: unknown
      output: {
        schema: unknown
        render(args: unknown, value: unknown): Content[]
        presentationMeta?(args: unknown, value: unknown): unknown
      }
      execute(args: unknown, exec: Execution): Promise<unknown>
    }): void
    execute(call: ToolCall): Promise<ToolResult>
    execute(batch: {
      calls: object[]
      agent: Agent
      signal: AbortSignal
    }): Promise<{ results: { result: ToolResult }[] }>
  }
  workingDirectory: { ensure(agent: Agent): Promise<string> }
  workspaceRegistry: { archivedSessionIds: string[] }
}

export const getRoot = (ctx: Context): Context => ctx[ROOT] ?? ctx.root

export const readHostVersion = (root: Context): string =>
  (JSON.parse(readFileSync(root.profileContext.installAnchor, 'utf8')) as { version: string }).version

export function getAgent(root: Context, session: string): Agent {
  const agent = root.agents.get(session)
  if (!agent) throw new Error(`session ${session} is not loaded`)
  return agent
}

export const isRoot = (root: Context, agent: Agent | undefined): boolean =>
  agent !== undefined && agent.session.header.origin !== 'subagent' && (root.agents.roots?.().includes(agent) ?? true)
