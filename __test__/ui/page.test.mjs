import assert from 'node:assert/strict'
import { execSync } from 'node:child_process'
import { after, before, test } from 'node:test'
import { startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { queryStore } from '../../scripts/harness/clients/store.mjs'
import { callPageApi, createConversation, launchChromium, openUi } from '../../scripts/harness/clients/ui.mjs'
import { startWait } from '../../scripts/harness/clients/waits.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { appendWorkspaceFile } from '../../scripts/harness/util/workspace.mjs'

const HTML = '<img src=x onerror="window.wasRun = true"><b>bold</b>'

let host
let browser
let page

before(async () => {
  ;[host, browser] = await Promise.all([
    startHost({ profile: 'web', config: { maxConsecutiveWakes: 1, wakeRefillMs: 3_600_000 } }),
    launchChromium(),
  ])
  page = await openUi(browser, host)
})
after(() => browser.close())

const getButton = (container, name) => container.getByRole('button', { name, exact: true })
const registerWaits = async (session, ...waits) =>
  JSON.parse(await session.callTool('relay_register_waits', { waits, keep_existing: true })).waits

/** Posts `event` with the curl command that the page shows. */
async function postEvent(event) {
  const { curl } = await callPageApi(host, { type: 'events', query: {} })
  execSync(curl.replace(/-d .*/, '--silent --fail --noproxy "*" -d @-'), { input: JSON.stringify(event) })
}

test('each empty tab shows a hint, arrow keys move between them, and the stock sections still work', async () => {
  const panel = await page.openTab('Watches')
  for (const hint of ['Watch app.log', 'Wait for the event', 'dsh-watch emit', '/restart']) {
    await panel.getByText(hint).waitFor()
    await page.keyboard.press('ArrowRight')
  }
  await page.openSettings('General')
  await page.getByText('Work details', { exact: true }).waitFor()
  assert.equal(await page.getByRole('tablist', { name: 'Watches & events' }).count(), 0)
})

test('the routes need the login', async () => {
  for (const [path, method] of [
    ['ask', 'POST'],
    ['frame?name=x', 'GET'],
  ]) {
    assert.equal((await fetch(`${host.client.origin}/api/dsh-watch/${path}`, { method })).status, 401)
  }
})

test('a watch is shown live, with why it has not woken its agent, and stopping it causes no wake', async () => {
  const session = await createConversation(host, 'Log reader')
  await startWatch(session, { source: 'file', path: 'app.log', pattern: 'ERROR' })
  const panel = await page.openTab('Watches')
  const card = panel.getByRole('article', { name: 'app.log' })
  await card.getByText('0 read · 0 matched').waitFor()
  appendWorkspaceFile(host, 'app.log', 'fine\nERROR first\n')
  await waitForNotice(session, 'ERROR first')
  await session.waitForIdle()
  appendWorkspaceFile(host, 'app.log', `fine\nERROR ${HTML}\n`)
  await card.getByText('4 read · 2 matched · 1 not sent yet').waitFor()
  await card.getByText(`ERROR ${HTML}`).waitFor()
  await card.getByRole('img', { name: '4 lines read, 2 matched' }).waitFor()
  await panel.getByText(/no wake credit is left.*Next wake in/).waitFor()
  await panel.getByText('Wake credits: 0 of 1').waitFor()
  await panel.locator('summary', { hasText: 'ERROR first' }).getByText('Delivered').waitFor()

  const requests = session.requests.length
  await getButton(card, 'Stop').press('Enter')
  await panel.getByText('Nothing is being watched').waitFor()
  await session.sendPrompt('Anything new?')
  assert.match((await session.waitForRequest('Anything new?')).text, /ERROR <img.*\nThe user stopped this watch/)
  assert.equal(session.requests.length, requests + 1)
})

test('stopping a command asks first, and ends it', async () => {
  await startWatch(await createConversation(host, 'Server'), { source: 'command', command: 'sleep 4321' })
  const isRunning = () => host.listProcesses().some(({ command }) => command.includes('4321'))
  const card = (await page.openTab('Watches')).getByRole('article', { name: 'sleep' })
  await getButton(card, 'Stop').dblclick()
  await waitUntil(isRunning)
  await getButton(card, 'Stop').click()
  await getButton(card, 'Stop it').click()
  await waitUntil(() => !isRunning())
})

test('a wait gives its callback URL and its conversation, and is cancelled after a confirmation', async () => {
  const session = await createConversation(host, 'Deployer')
  const [{ callback_url: url }] = await registerWaits(session, {
    wait_id: 'ci',
    expected_event: 'ci.done',
    timeout_s: 7200,
  })
  let card = (await page.openTab('Waits')).getByRole('article', { name: 'ci' })
  await card.getByText('in 2 hours').waitFor()
  await getButton(card, 'Copy callback URL').click()
  await getButton(card, 'Copied').waitFor()
  assert.equal(await page.evaluate('navigator.clipboard.readText()'), url)
  await getButton(card, 'Deployer').click()
  await page.getByText('CALL relay_register_waits').waitFor()

  card = (await page.openTab('Waits')).getByRole('article', { name: 'ci' })
  await getButton(card, 'Cancel wait').click()
  assert.equal((await callPageApi(host, { type: 'waits' })).total, 1)
  await page.keyboard.press('Tab')
  await page.keyboard.press('Enter')
  await card.waitFor({ state: 'detached' })
  assert.equal((await fetch(url, { method: 'POST' })).status, 404)
  await session.sendPrompt('Go on')
  assert.match((await session.waitForRequest('Go on')).text, /The user cancelled your wait "ci"/)
})

test("a wait_for shows each condition's state live, and is cancelled after a confirmation", async () => {
  const session = await createConversation(host, 'Publisher')
  await startWait(session, { conditions: [{ path: 'built' }, { path: 'signed' }], note: 'then publish' })
  const card = (await page.openTab('Waits')).getByRole('article', { name: 'path built' })
  await card.getByText('then publish').waitFor()
  appendWorkspaceFile(host, 'built', '')
  await card.getByText('an empty file').waitFor()
  await card.getByText('does not exist').waitFor()
  await getButton(card, 'Cancel wait').click()
  await getButton(card, 'Cancel it').click()
  await card.waitFor({ state: 'detached' })
})

test('events are paged and filtered, explain why they were not delivered, and show HTML as text', async () => {
  const [one, other] = [await createConversation(host, 'One'), await createConversation(host, 'Other')]
  await registerWaits(one, { wait_id: 'main', expected_event: 'push', match: { branch: 'main' } })
  for (const session of [one, other])
    await registerWaits(session, { wait_id: 'lock', expected_event: 'lock', exclusive: true })
  await postEvent({ type: 'push', branch: HTML })
  await postEvent({ type: 'lock' })
  for (let number = 0; number < 20; number++) await postEvent({ type: 'noise' })

  const panel = await page.openTab('Events')
  await waitUntil(async () => (await panel.locator('summary', { hasText: 'noise' }).count()) === 20)
  await panel.locator('summary').last().click()
  await panel.locator('details pre').waitFor()
  await postEvent({ type: 'noise' })
  for (const _ of [1, 2]) await page.waitForResponse(/dsh-watch\/ask/)
  await panel.locator('details[open] summary').click()
  await getButton(panel, 'Older').click()
  await panel.locator('summary', { hasText: 'push' }).click()
  await panel.getByText(`“main” expects branch = main; the event has ${HTML}`).waitFor()
  assert.equal(JSON.parse(await panel.locator('details pre').textContent()).branch, HTML)
  assert.deepEqual([await panel.locator('img, b').count(), await page.evaluate('window.wasRun')], [0, undefined])
  assert.ok(await panel.evaluate((element) => element.scrollWidth <= 564))

  await panel.getByLabel('Outcome').selectOption('In conflict')
  await waitUntil(async () => (await panel.locator('summary').count()) === 1)
  await panel.locator('summary').click()
  await panel.getByText('one of them exclusive').waitFor()
  await panel.getByLabel('Event type or id').fill('noise')
  await panel.getByText('No event fits this filter').waitFor()
})

test('refused requests are counted by source and cause, with their fix, in both languages', async () => {
  for (const _ of [1, 2, 3]) await fetch(`${host.client.origin}/api/relay/events`, { method: 'POST' })
  const card = (await page.openTab('Events')).getByRole('article', { name: 'Bearer token' })
  await card.getByText('No credentials × 3').waitFor()
  await card.getByText('Give the sender its secret or token').waitFor()
  const chinesePage = await openUi(browser, host, { language: 'zh' })
  await (await chinesePage.openTab('事件')).getByText('缺少凭据 × 3').waitFor()
  await chinesePage.context().close()
})

test('the restart button restarts the host, an archived session holds its event, and a failed one is retried once', async () => {
  const [session, busy] = [await createConversation(host, 'Archived'), await createConversation(host, 'Interrupted')]
  await registerWaits(session, { wait_id: 'late', expected_event: 'late' })
  await host.client.callMethod('workspace/archiveSession', { request: { sessionId: session.id } })
  await busy.holdRequest()
  let panel = await page.openTab('Restarts')
  await getButton(panel, 'Restart the host').click()
  await getButton(panel, 'Restart').click()
  await busy.waitForRequest('RESTART-CONTINUE', { timeout: 90_000 })
  await waitUntil(() => callPageApi(host, { type: 'restarts' }).catch(() => false))
  await page.reload()
  panel = await page.openTab('Restarts')
  await panel.getByText(/^[\d.]+ s$/).waitFor()
  await getButton(panel, 'Interrupted').waitFor()

  await postEvent({ type: 'late' })
  panel = await page.openTab('Watches')
  await panel.getByText('is archived, so its messages are held').waitFor()
  // As 0.3.0 left an event for an archived session.
  const update = "UPDATE arrivals SET state = 'failed', failure = 'session_archived'"
  queryStore(host, 'web', `${update} WHERE session = '${session.id}'`)
  panel = await page.openTab('Events')
  await panel.getByLabel('Outcome').selectOption('Failed')
  await panel.locator('summary', { hasText: 'late' }).click()
  await panel.getByText('was not delivered: conversation archived').waitFor()
  await getButton(panel, 'Retry').dblclick()
  await panel.getByLabel('Outcome').selectOption('All')
  await panel.locator('summary', { hasText: 'late' }).getByText('Held: archived').waitFor()
  await host.client.callMethod('workspace/unarchiveSession', { request: { sessionId: session.id } })
  await session.waitForRequest('RELAY EXTERNAL EVENT')
  await panel.locator('summary', { hasText: 'late' }).getByText('Delivered').waitFor()
  assert.equal(JSON.stringify(session.requests.at(-1).messages).split('wait_ids\\":').length, 2)
})

test('the page is in Chinese for a Chinese browser, and reports a host that has stopped', async () => {
  const chinese = await openUi(browser, host, { language: 'zh', theme: 'dark' })
  const panel = await chinese.openTab('等待')
  await getButton(panel, '复制回调 URL').first().waitFor()
  await host.stop()
  await panel.getByText('主机没有响应').waitFor()
  assert.deepEqual(
    [...page.errors, ...chinese.errors].filter((error) => /dsh-watch|React/.test(error)),
    [],
  )
})
