// npm start [-- [--debug] [flags for dsh web…]]
import { setUpProject } from './setup/index.mjs'

const args = process.argv.slice(2)
setUpProject({ debug: args.includes('--debug') })

if (process.env.DEEPSEEK_API_KEY) {
  const { serveWeb } = await import('./demo/web.mjs')
  process.exitCode = await serveWeb(args.filter((argument) => argument !== '--debug'))
} else {
  const { runTour } = await import('./demo/tour.mjs')
  await runTour()
}
