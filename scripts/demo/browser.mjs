import { startSite } from '../harness/browser/site.mjs'
import { FULL_ACCESS_ENV } from '../harness/host/environment.mjs'
import { startHost } from '../harness/host/host.mjs'

export const title = 'A click causes a page error 2 s later (with full access, so no approval is requested)'

const PAGE = `<button onclick="this.after('Saved'); setTimeout(() => cart.total(), 2000)">Save</button>`

export async function runDemo({ printStep }) {
  using site = await startSite({ '/': PAGE })
  await using host = await startHost({ env: FULL_ACCESS_ENV })
  const session = await host.createSession()
  await session.callTool('browser_navigate', { url: site.origin })
  printStep('arm', await session.callTool('watch', { source: 'browser' }))
  printStep(
    'click',
    (await session.callTool('browser_act', { action: 'click', selector: 'button' })).split('\nImage')[0],
  )
  printStep('wake', (await session.waitForRequest('Uncaught')).text)
}
