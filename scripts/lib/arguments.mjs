import { parseArgs } from 'node:util'
import { exitWithError } from './project.mjs'

/** The arguments that the scripts share: `--debug` for an unoptimised addon, and names that select what runs. */
export function parseArguments() {
  try {
    const { values, positionals } = parseArgs({ options: { debug: { type: 'boolean' } }, allowPositionals: true })
    return { debug: values.debug ?? false, names: positionals }
  } catch {
    exitWithError('The only option is --debug.')
  }
}

/** The `choices` that contain one of `names`, or all of them when there are no names. */
export function selectByName(choices, names) {
  const unknown = names.find((name) => !choices.some((choice) => choice.includes(name)))
  if (unknown) exitWithError(`No name contains "${unknown}". Choose from: ${choices.join(', ')}.`)
  return choices.filter((choice) => names.length === 0 || names.some((name) => choice.includes(name)))
}
