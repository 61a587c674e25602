// Reads a JSON array of letters. For each, prints its upper case and its lower case.
const letters = JSON.parse(require('node:fs').readFileSync(0, 'utf8'))

process.stdout.write(JSON.stringify(letters.map((letter) => [letter.toUpperCase(), letter.toLowerCase()])))
