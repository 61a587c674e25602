// The layering of the JavaScript. Biome's noImportCycles rule, in `npm run lint`, rejects cycles.
import assert from 'node:assert/strict'
import { globSync, readFileSync } from 'node:fs'
import { posix, sep } from 'node:path'
import { test } from 'node:test'
import { projectRoot, resolveProjectPath } from '../scripts/lib/project.mjs'

const SHARED_LAYERS = ['scripts/lib', 'scripts/setup', 'scripts/harness']

/** The other layers that each layer may import. A file belongs to the first layer whose directory contains it. */
const ALLOWED_IMPORTS = {
  'scripts/lib': [],
  'scripts/setup': ['scripts/lib'],
  'scripts/harness': ['scripts/lib', 'scripts/setup'],
  'scripts/demo': SHARED_LAYERS,
  scripts: [...SHARED_LAYERS, 'scripts/demo'],
  bench: SHARED_LAYERS,
  __test__: [...SHARED_LAYERS, 'recipes'],
  recipes: [],
  shim: [],
  client: [],
}

/** A relative path in a static import, a dynamic import, or `new URL(path, import.meta.url)`. */
const RELATIVE_REFERENCE = /\b(?:from|import|new URL)\s*\(?\s*['"`](\.\.?\/[^'"`]*)/g

const getLayer = (path) => Object.keys(ALLOWED_IMPORTS).find((layer) => path.startsWith(`${layer}/`))

for (const [layer, allowedLayers] of Object.entries(ALLOWED_IMPORTS)) {
  test(`${layer} imports only from ${[layer, ...allowedLayers].join(', ')}`, () => {
    const files = globSync(`${layer}/**/*.{mjs,ts,tsx}`, { cwd: projectRoot })
      .map((file) => file.replaceAll(sep, '/'))
      .filter((file) => getLayer(file) === layer)
    assert.ok(files.length > 0)
    const violations = files.flatMap((file) =>
      [...readFileSync(resolveProjectPath(file), 'utf8').matchAll(RELATIVE_REFERENCE)]
        .map(([, specifier]) => posix.join(posix.dirname(file), specifier))
        .filter((target) => ![layer, ...allowedLayers].includes(getLayer(target)))
        .map((target) => `${file} imports ${target}`),
    )
    assert.deepEqual(violations, [])
  })
}
