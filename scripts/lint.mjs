// npm run lint
import { existsSync } from 'node:fs'
import { BUILD_ALL_TARGETS_ARGS, buildBundle, GENERATED_TYPES_PATH, PRELOAD_RUSTFMT_ARGS } from './lib/bundle.mjs'
import { ensureNpmPackages } from './lib/npm-packages.mjs'
import { runProgram } from './lib/project.mjs'

ensureNpmPackages()
runProgram('cargo', ['fmt', '--check'])
runProgram('rustfmt', ['--check', ...PRELOAD_RUSTFMT_ARGS])
runProgram('biome', ['check', '--error-on-warnings'])
// Under .ci/run the shared build has already run Clippy, so Cargo only replays its diagnostics.
if (process.env.RUSTC_WORKSPACE_WRAPPER === 'clippy-driver') runProgram('cargo', BUILD_ALL_TARGETS_ARGS)
else runProgram('cargo', ['clippy', '--all-targets'], { env: { CARGO_BUILD_WARNINGS: 'deny' } })
if (!existsSync(GENERATED_TYPES_PATH)) buildBundle({ debug: true })
runProgram('tsc', [])
runProgram('tsc', ['--project', 'client'])
runProgram('tsc', ['--project', 'src/browser/injected'])
