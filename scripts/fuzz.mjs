// node scripts/fuzz.mjs [name…]: runs libFuzzer on the targets of src/fuzz.rs. It needs Linux and clang.
// An input that fails is saved among the fixtures, where `cargo test` runs it.
import { globSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { parseArguments, selectByName } from './lib/arguments.mjs'
import { resolveProjectPath, runProgram } from './lib/project.mjs'

const DURATION_SECONDS = process.env.FUZZ_SECONDS ?? 120
const LIMITS = [`-max_total_time=${DURATION_SECONDS}`, '-max_len=1024', '-timeout=10', '-report_slow_units=10']
const OUTPUT_FLAGS = ['-verbosity=0', '-print_funcs=0', '-print_final_stats=1']
const COVERAGE = ['level=4', 'inline-8bit-counters', 'pc-table', 'trace-compares']

const fixtures = resolveProjectPath('__test__', 'fixtures', 'fuzz')
const names = selectByName(globSync('*', { cwd: fixtures }).sort(), parseArguments().names)

// Only this crate is instrumented, so the libraries are those of the debug build.
const coverage = COVERAGE.map((option) => `-Cllvm-args=-sanitizer-coverage-${option}`)
const flags = ['--cfg=fuzzing', '-Copt-level=1', '-Cpasses=sancov-module', ...coverage]
runProgram('cargo', ['rustc', '--lib', '--crate-type=staticlib', '--', ...flags])
const outputDirectory = resolveProjectPath('target', 'fuzz')
const fuzzer = join(outputDirectory, 'fuzzer')
mkdirSync(outputDirectory, { recursive: true })
runProgram('clang', ['-fsanitize=fuzzer', resolveProjectPath('target', 'debug', 'libdsh_watch.a'), '-o', fuzzer])

for (const name of names) {
  const [corpus, fixtureDirectory] = [join(outputDirectory, name), join(fixtures, name)]
  mkdirSync(corpus, { recursive: true })
  const env = { FUZZ_TARGET: name }
  const args = [corpus, fixtureDirectory, `-artifact_prefix=${fixtureDirectory}/`]
  runProgram(fuzzer, [...args, ...LIMITS, ...OUTPUT_FLAGS], { env })
}
