// What `npm start` shows without a key. A feature adds a file that exports `title` and `runDemo`, and lists it here.
import { startHost } from '../harness/host/host.mjs'
import { manifest } from '../lib/project.mjs'
import { HOST_VERSION } from '../setup/host.mjs'
import * as browser from './browser.mjs'
import * as callback from './callback.mjs'
import * as poll from './poll.mjs'
import * as restart from './restart.mjs'
import * as surviveKill from './survive-kill.mjs'
import * as watchFile from './watch-file.mjs'

const STEPS = [watchFile, poll, surviveKill, callback, browser, restart]
const LABEL_WIDTH = 9

function printStep(label, text) {
  const margin = ' '.repeat(2 + LABEL_WIDTH)
  console.log(`  ${label.padEnd(LABEL_WIDTH)}${text.trimEnd().replaceAll('\n', `\n${margin}`)}`)
}

export async function runTour() {
  console.log(`\ndsh-watch ${manifest.version} on dsh ${HOST_VERSION}, in a scratch home.`)
  console.log('DEEPSEEK_API_KEY is not set, so the model is scripted. The host and the plugin are real.')
  await using host = await startHost()
  for (const { title, runDemo } of STEPS) {
    console.log(`\n${title}`)
    await runDemo({ host, session: await host.createSession(), printStep })
  }
  console.log('\nSet DEEPSEEK_API_KEY and run `npm start` again to use it in dsh web with a real model.')
}
