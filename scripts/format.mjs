// npm run format

import { PRELOAD_RUSTFMT_ARGS } from './lib/bundle.mjs'
import { ensureNpmPackages } from './lib/npm-packages.mjs'
import { runProgram } from './lib/project.mjs'

ensureNpmPackages()
runProgram('cargo', ['fmt'])
runProgram('rustfmt', PRELOAD_RUSTFMT_ARGS)
runProgram('biome', ['check', '--write', '--linter-enabled=false'])
