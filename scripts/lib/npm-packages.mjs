import { createHash } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { resolveProjectPath, runProgram } from './project.mjs'

/** Installs the locked npm packages, unless the lockfile's digest equals that of the last install. */
export function ensureNpmPackages() {
  const stamp = resolveProjectPath('node_modules', '.installed-lockfile')
  const lockfile = readFileSync(resolveProjectPath('package-lock.json'))
  const digest = createHash('sha256').update(lockfile).digest('hex')
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return
  // `npm pack --dry-run` and NODE_ENV=production reach this npm through the environment.
  const flags = ['--no-dry-run', '--no-audit', '--no-fund', '--loglevel=error']
  runProgram('npm', ['ci', '--include=dev', '--ignore-scripts', ...flags])
  // Until its install script has run, `pnpm` is a placeholder that macOS cannot start.
  runProgram('npm', ['rebuild', 'pnpm', '--no-ignore-scripts', ...flags])
  writeFileSync(stamp, digest)
}
