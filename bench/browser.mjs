// A click and a snapshot, beside the two peers.
import assert from 'node:assert/strict'
import { createBrowserRow } from '../scripts/harness/browser/browser.mjs'
import { COUNTER_HTML, PAGES } from '../scripts/harness/browser/pages.mjs'
import { startSite } from '../scripts/harness/browser/site.mjs'
import { FULL_ACCESS_ENV } from '../scripts/harness/host/environment.mjs'
import { startHost } from '../scripts/harness/host/host.mjs'
import { ensurePeers, startAgentBrowser, startPlaywrightMcp } from './support/browser-peers.mjs'
import { formatMs } from './support/report.mjs'
import { computeMedian, measureDuration, repeatSerially } from './support/statistics.mjs'

const RUNS = 11

const measureByClock = (_driver, work) => measureDuration(work)

/** From the call's entry in the session's log to its result's, so without the turn around it. */
async function measureByLog({ session }, work) {
  await work()
  const events = await session.readEvents()
  const getEventTime = (kind) => events.findLast(({ type }) => type === kind).time
  return getEventTime('tool/result') - getEventTime('tool/call')
}

async function startDshWatch() {
  const host = await startHost({ env: FULL_ACCESS_ENV, patch: [createBrowserRow()] })
  const session = await host.createSession()
  return {
    session,
    open: (url) => session.callTool('browser_navigate', { url }),
    click: (selector) => session.callTool('browser_act', { action: 'click', selector }),
    snapshot: (args) => session.callTool('browser_snapshot', args),
    close: () => host.stop(),
  }
}

async function measureDriver(startDriver, measureCall, site) {
  const driver = await startDriver()
  const measureMedian = async (work) =>
    computeMedian((await repeatSerially(RUNS + 1, () => measureCall(driver, work))).slice(1))
  const figures = {}
  try {
    for (const page of ['form', 'table']) {
      await driver.open(`${site.origin}/${page}`)
      figures[page] = await measureMedian(() => driver.click('#count'))
      assert.match(await driver.snapshot(), new RegExp(`${RUNS + 1} clicks`))
    }
    figures.snapshot = await measureMedian(() => driver.snapshot())
    if (driver.session) {
      figures.query = await measureMedian(async () =>
        assert.match(await driver.snapshot({ query: 'Customer 1999' }), /row: 1999/),
      )
    }
    return figures
  } finally {
    await driver.close()
  }
}

export async function runBenchmark(report) {
  ensurePeers()
  using site = await startSite({ ...PAGES, '/form': COUNTER_HTML + PAGES['/form'] })
  const dshWatch = await measureDriver(startDshWatch, measureByLog, site)
  const playwright = await measureDriver(startPlaywrightMcp, measureByClock, site)
  const agent = await measureDriver(startAgentBrowser, measureByClock, site)
  const fasterSnapshot = Math.min(playwright.snapshot, agent.snapshot)
  for (const [name, figure, peerFigure, best, targetRatio] of [
    ['Click to settled result, a form', 'form', 'form', playwright.form, 2],
    ['Click to settled result, 2,000 rows', 'table', 'table', playwright.table, 2],
    ['Snapshot of 2,000 rows', 'snapshot', 'snapshot', fasterSnapshot, 4],
    ['Its last row, by `query`', 'query', 'snapshot', fasterSnapshot, 4],
  ]) {
    report.addFigure({
      name,
      measured: `${formatMs(dshWatch[figure])}, ${(best / dshWatch[figure]).toFixed(1)}×`,
      baseline: `Playwright MCP ${formatMs(playwright[peerFigure])}; agent-browser ${formatMs(agent[peerFigure])}`,
      target: `${targetRatio}× ${targetRatio === 2 ? 'Playwright MCP' : 'the faster'}`,
      isMet: best / dshWatch[figure] >= targetRatio,
    })
  }
}
