// Reads cases as JSON. For each, prints null if RegExp rejects it, or else each line's match in UTF-16 offsets.
const cases = JSON.parse(require('node:fs').readFileSync(0, 'utf8'))

function matchLines({ source, ignore_case: ignoreCase, lines }) {
  let regex
  try {
    regex = new RegExp(source, ignoreCase ? 'i' : '')
  } catch {
    return null
  }
  return lines.map((line) => {
    const found = regex.exec(line)
    return found && { start: found.index, end: found.index + found[0].length }
  })
}

process.stdout.write(JSON.stringify(cases.map(matchLines)))
