import { globSync } from 'node:fs'
import { join } from 'node:path'
import { canRunProgram, exitWithError, runProgram } from '../lib/project.mjs'

/** For each requirement: its Debian packages, and a command that succeeds if it is already installed. */
const REQUIREMENTS = {
  compiler: { packages: ['gcc', 'libc6-dev'], probe: 'cc -E -include stdio.h -x c /dev/null' },
  pip: { packages: ['python3-pip'], probe: 'python3 -m pip --version', isNeededOnAllPlatforms: true },
  sandbox: { packages: ['bubblewrap'], probe: 'bwrap --version' },
  chromium: { packages: ['chromium'], probe: 'chromium --version' },
  faketime: { packages: ['faketime'], probe: 'faketime -v' },
  curl: { packages: ['curl'], probe: 'curl --version' },
  ps: { packages: ['procps'], probe: 'ps --version' },
  mawk: { packages: ['mawk'], probe: 'mawk -W version' },
  git: { packages: ['git'], probe: 'git --version' },
  jq: { packages: ['jq'], probe: 'jq --version' },
  ripgrep: { packages: ['ripgrep'], probe: 'rg --version' },
}

function isMissing({ probe, isNeededOnAllPlatforms }) {
  const [program, ...args] = probe.split(' ')
  return (isNeededOnAllPlatforms || process.platform === 'linux') && !canRunProgram(program, args)
}

/** The command that runs `apt-get` unattended, or undefined if this user cannot install packages. */
function getAptCommand() {
  if (!canRunProgram('apt-get', ['--version'])) return undefined
  const command = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq']
  if (process.getuid() === 0) return command
  return canRunProgram('sudo', ['-n', 'true']) ? ['sudo', '-n', ...command] : undefined
}

/** Installs the missing requirements among `names`, which are keys of `REQUIREMENTS`. */
export function ensureSystemPackages(...names) {
  const missing = names.map((name) => REQUIREMENTS[name]).filter(isMissing)
  if (missing.length === 0) return
  const packages = missing.flatMap((requirement) => requirement.packages)
  const [program, ...args] = getAptCommand() ?? []
  const list = packages.join(' ')
  if (!program) exitWithError(`Install ${list} and run this again (on Debian: sudo apt-get install ${list}).`)
  console.error(`Installing ${list}`)
  runProgram(program, [...args, 'update'])
  runProgram(program, [...args, 'install', '--yes', '--no-install-recommends', ...packages])
}

/** Extracts a Debian package into `directory`. Its maintainer scripts do not run, so it starts no service. */
export function unpackDebianPackage(name, directory, downloadDirectory) {
  if (!canRunProgram('apt-cache', ['show', name])) {
    const [program, ...args] = getAptCommand() ?? []
    if (!program)
      exitWithError(`${name} is not on PATH, and apt has no such package. Install it, or run apt-get update.`)
    runProgram(program, [...args, 'update'])
  }
  runProgram('apt-get', ['-qq', 'download', name], { cwd: downloadDirectory })
  const [archive] = globSync('*.deb', { cwd: downloadDirectory })
  runProgram('dpkg-deb', ['--extract', join(downloadDirectory, archive), directory])
}
