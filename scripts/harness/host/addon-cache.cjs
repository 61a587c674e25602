// Preloaded into test hosts. Before dsh's executable loads an embedded addon, it extracts the addon's npm scope and
// compares each file with the previous extraction: 2,700 files and a fifth of a boot's CPU time. This script records
// the path of each extracted addon, so that later hosts load the same file without that comparison.
const { existsSync, readlinkSync, symlinkSync } = require('node:fs')
const { join } = require('node:path')

const EMBEDDED_PATH_PREFIX = '/snapshot/'

const cacheDirectory = process.env.DSH_WATCH_ADDON_CACHE
// The host's commands and workers must not preload this script.
delete process.env.DSH_WATCH_ADDON_CACHE
delete process.env.NODE_OPTIONS

const loadAddon = process.dlopen
let lastLoadedPath
process.dlopen = (module, path, ...flags) => {
  lastLoadedPath = path
  return loadAddon(module, path, ...flags)
}

// The executable wraps `process.dlopen` after this script has run.
if (cacheDirectory) {
  setImmediate(() => {
    const extractAndLoadAddon = process.dlopen
    process.dlopen = (module, path, ...flags) => {
      if (!path.startsWith(EMBEDDED_PATH_PREFIX)) return extractAndLoadAddon(module, path, ...flags)
      const link = join(cacheDirectory, encodeURIComponent(path))
      if (existsSync(link)) return loadAddon(module, readlinkSync(link), ...flags)
      extractAndLoadAddon(module, path, ...flags)
      try {
        symlinkSync(lastLoadedPath, link)
      } catch {
        // Another host has created the link, or the test has made the disk unwritable.
      }
    }
  })
}
