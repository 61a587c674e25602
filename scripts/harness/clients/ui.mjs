// The host's web UI in real Chromium.
import { chromium } from 'playwright-core'
import { findChromium, LOOPBACK_ONLY_FLAG } from '../browser/browser.mjs'
import { BOOT_TIMEOUT_MS, DEFAULT_TIMEOUT_MS } from '../util/time.mjs'

const UI_LABELS = {
  en: { menu: 'Account menu', sessions: 'Sessions', settings: 'Settings', section: 'Watches & events' },
  zh: { menu: '账号菜单', sessions: '会话', settings: '设置', section: '监视与事件' },
}

/** Replaces Playwright's own list. Each window otherwise renders two omnibox popups, which costs 1.3 s of CPU time. */
const DISABLED_FEATURES = [
  'AimEnabled',
  'HttpsUpgrades',
  'MediaRouter',
  'NetworkTimeServiceQuerying',
  'OptimizationHints',
  'PaintHolding',
  'Translate',
  'WebUIOmniboxAimPopup',
  'WebUIOmniboxPopup',
]

/** Playwright turns background networking off itself. */
export const launchChromium = () =>
  chromium.launch({
    executablePath: process.env.DSH_CUA_CHROME_PATH ?? findChromium(),
    args: [LOOPBACK_ONLY_FLAG, `--disable-features=${DISABLED_FEATURES}`],
  })

/** Resolves to a signed-in page, with `errors` and the methods below. */
export async function openUi(browser, host, { language = 'en', theme = 'light', ...options } = {}) {
  const context = await browser.newContext({
    locale: language === 'zh' ? 'zh-CN' : 'en-US',
    colorScheme: theme,
    reducedMotion: 'reduce',
    viewport: { width: 1280, height: 860 },
    permissions: ['clipboard-read', 'clipboard-write'],
    ...options,
  })
  context.setDefaultTimeout(DEFAULT_TIMEOUT_MS)
  const page = await context.newPage()
  const [errors, labels] = [[], UI_LABELS[language]]
  page.on('pageerror', (error) => errors.push(error.message))
  page.on(
    'console',
    (line) => line.type() === 'error' && /dsh-watch:|React/.test(line.text()) && errors.push(line.text()),
  )
  // The cookie outlives a restart; the printed login URL does not.
  const [, name, value] = /([^=]*)=(.*)/.exec(host.client.cookie)
  await context.addCookies([{ name, value, url: host.client.origin }])
  await page.goto(host.client.origin, { timeout: BOOT_TIMEOUT_MS })

  const openConversation = (title) => page.getByRole('tree', { name: labels.sessions }).getByText(title).click()

  async function openSettings(section) {
    if (!(await page.getByRole('dialog', { name: labels.settings }).isVisible())) {
      await page.getByRole('button', { name: labels.menu }).click()
      await page.getByRole('menuitem', { name: labels.settings }).click()
    }
    await page.getByRole('dialog').getByRole('button', { name: section, exact: true }).click()
  }

  /** Resolves to the tab's panel. */
  async function openTab(name) {
    await openSettings(labels.section)
    await page.getByRole('tab', { name, exact: true }).click()
    return page.getByRole('tabpanel')
  }

  return Object.assign(page, { errors, openConversation, openSettings, openTab })
}

/** A conversation that the sidebar lists under `title`. */
export async function createConversation(host, title) {
  const { workspace } = await host.client.callMethod('workspace/create', { request: { path: host.workspace } })
  const { sessionId } = await host.client.callMethod('session/create', {
    request: { workspaceId: workspace.workspaceId },
  })
  await host.client.callMethod('session/rename', { request: { sessionId, title } })
  return host.getSession(sessionId)
}

/** Sends `apiRequest` to the route that the settings page uses. */
export async function callPageApi(host, apiRequest) {
  const response = await fetch(`${host.client.origin}/api/dsh-watch/ask`, {
    method: 'POST',
    headers: { cookie: host.client.cookie },
    body: JSON.stringify(apiRequest),
  })
  const { value, error } = await response.json()
  if (error) throw new Error(error)
  return value
}
