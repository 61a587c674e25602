/** Each row of the bundle, as dsh's loader sees it. Its config keys are in docs/. */
export declare const name: string
export declare const inject: string[]
export declare function apply(ctx: unknown, config?: unknown): void
