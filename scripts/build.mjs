// npm run build [-- --debug]
import { parseArguments } from './lib/arguments.mjs'
import { buildBundle } from './lib/bundle.mjs'

buildBundle(parseArguments())
