// node scripts/screenshots.mjs DIRECTORY [--debug]: each page in both themes and both languages, from a real host.
import { join } from 'node:path'
import { parseArguments } from './lib/arguments.mjs'
import { exitWithError } from './lib/project.mjs'
import { setUpProject } from './setup/index.mjs'

const { debug, names } = parseArguments()
const [outputDirectory] = names
if (!outputDirectory) exitWithError('Pass the output directory for the screenshots.')
setUpProject({ debug })

// Imported after the set-up, because the harness imports npm packages.
const { createBrowserRow } = await import('./harness/browser/browser.mjs')
const { startSite } = await import('./harness/browser/site.mjs')
const { runCli } = await import('./harness/clients/cli.mjs')
const { waitForNotice } = await import('./harness/clients/notices.mjs')
const { createConversation, launchChromium, openUi } = await import('./harness/clients/ui.mjs')
const { startHost } = await import('./harness/host/host.mjs')
const { waitUntil } = await import('./harness/util/time.mjs')
const { appendWorkspaceFile } = await import('./harness/util/workspace.mjs')

const TABS = { en: ['Watches', 'Waits', 'Events', 'Restarts'], zh: ['监视', '等待', '事件', '重启'] }
const SHOP = `<title>Shop</title><body style="font:18px sans-serif;margin:0;background:#f6f7f9">
  <h2 style="margin:0;padding:24px 80px;background:#234;color:#fff">Example shop</h2>
  <main style="margin:48px 80px;padding:16px 40px 40px;background:#fff;border-radius:12px"><h1>Your basket</h1>
  <p>Mechanical keyboard × 1 · $89.00<p>USB-C cable × 2 · $18.00<hr><p><b>Total $107.00</b></p>
  <button style="font:inherit;padding:12px 28px" onclick="this.parentNode.innerHTML='<h1>Thank you</h1>Order 1042 is placed.'">Place order</button>
  <a href=/ style="margin:24px">Keep shopping</a></main>`

const [site, browser] = await Promise.all([startSite({ '/': SHOP }), launchChromium()])
const host = await startHost({ profile: 'web', patch: [createBrowserRow()], config: { wakeRefillMs: 3_600_000 } })

async function createSampleState() {
  appendWorkspaceFile(host, 'api.log', '')
  const release = await createConversation(host, 'Ship release 1.4')
  await release.callTool('watch', {
    source: 'command',
    command: 'tail -F api.log',
    label: 'api',
    pattern: 'ERROR|FATAL',
    exclude: 'healthcheck',
  })
  await release.callTool('watch', {
    source: 'command',
    command: 'sleep 86400',
    until: 'passed|failed',
    timeout_s: 3600,
    label: 'tests',
  })
  await release.callTool('relay_register_waits', {
    task_summary: 'Deploy 1.4 once CI is green on main',
    waits: [
      { wait_id: 'ci', expected_event: 'ci.finished', match: { branch: 'main' }, timeout_s: 172_800 },
      { wait_id: 'reviews', expected_event: 'review.*', repeat: true },
    ],
  })
  await runCli(host, ['emit', 'review.approved', 'pull=218', '--source', 'github-bot'])
  await release.waitForRequest('review.approved')
  await runCli(host, ['emit', 'ci.finished', 'branch=fix/login', 'result=passed', '--source', 'ci'])
  for (const error of ['connection pool exhausted', 'upstream timed out after 30 s']) {
    await release.waitForIdle()
    appendWorkspaceFile(host, 'api.log', `${'INFO GET /orders 200\n'.repeat(6211)}ERROR ${error}\n`)
    await waitForNotice(release, error)
  }
  await release.waitForIdle()
  appendWorkspaceFile(host, 'api.log', 'ERROR payment gateway returned 502\n')
}

async function captureScreenshots(language, theme) {
  const page = await openUi(browser, host, { language, theme, deviceScaleFactor: 1.5 })
  const saveScreenshot = (name, subject = page) =>
    subject.screenshot({ path: join(outputDirectory, `${name}-${language}-${theme}.png`) })
  const shop = await createConversation(host, `Order the keyboard (${language}, ${theme})`)
  await shop.sendPrompt(`CALL browser_navigate ${JSON.stringify({ url: site.origin })}`)
  await page.openConversation(`(${language}, ${theme})`)
  const card = page.locator('[data-approval-key]')
  await card.getByRole('button').last().click()
  await shop.waitForRequest('Your basket')
  await shop.sendPrompt('CALL browser_act {"action":"click","selector":"button"}')
  await Promise.all([page.waitForResponse(/frame\?name/), card.locator('rect').first().waitFor()])
  await saveScreenshot('approval', card)
  await card.getByRole('button').last().click()
  await shop.waitForRequest('Thank you')
  await shop.waitForIdle()
  const figure = page.locator('[data-tool=browser_act] figure').first()
  // The host collapses a finished turn at two levels.
  await waitUntil(async () => {
    const collapsedButtons = page.getByRole('button', {
      name: /Completed in|Called tools|已完成，用时|已调用工具/,
      expanded: false,
    })
    if (await collapsedButtons.count()) await collapsedButtons.last().click()
    return figure.isVisible()
  })
  await saveScreenshot('row')
  for (const [index, name] of TABS[language].entries()) {
    const panel = await page.openTab(name)
    await panel.locator('article, details, .dshw-empty').first().waitFor()
    if (index === 2)
      await panel
        .locator('summary')
        .first()
        .click()
        .then(() => panel.locator('details pre').waitFor())
    await saveScreenshot(TABS.en[index].toLowerCase(), page.getByRole('dialog'))
  }
  await page.context().close()
}

try {
  await createSampleState()
  for (const language of ['en', 'zh']) for (const theme of ['light', 'dark']) await captureScreenshots(language, theme)
} finally {
  await Promise.all([browser.close(), host.stop()])
}
