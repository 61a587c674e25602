// Loads the native addon.
import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { type Addon, VERSION } from '#generated'

export function loadAddon(): Addon {
  const platform = `${process.platform}-${process.arch}`
  // With the version in its name, it is never confused with an older addon that is still loaded.
  const file = `dsh-watch-${VERSION}.${platform}.node`
  // A package that was built from source has its own; a published one has it in a platform package.
  const directory = existsSync(new URL(file, import.meta.url)) ? '.' : `@dshworks/dsh-watch-${platform}`
  try {
    return createRequire(import.meta.url)(`${directory}/${file}`) as Addon
  } catch (error) {
    const [cause] = (error as Error).message.split('\n')
    // The only message that Rust cannot declare.
    throw new Error(
      `dsh-watch ${VERSION} has no addon that loads on ${platform} (${cause}). It runs on Linux with glibc 2.28 (x64, ` +
        'arm64), macOS (arm64, x64) and Windows (x64); on one of those, install it again, from that machine.',
    )
  }
}
