import assert from 'node:assert/strict'
import { copyFileSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, before, test } from 'node:test'
import { createBrowserRow } from '../../scripts/harness/browser/browser.mjs'
import { startSite } from '../../scripts/harness/browser/site.mjs'
import { createConversation, launchChromium, openUi } from '../../scripts/harness/clients/ui.mjs'
import { startHost } from '../../scripts/harness/index.mjs'

const OUTER_PAGE = `<body style="margin:0"><iframe style="position:absolute;left:200px;top:100px;border:0" src=OTHER/inner></iframe>`
const INNER_PAGE = `<body style="margin:0"><button style="position:absolute;left:30px;top:20px;width:80px;height:40px"
  onclick="fetch('/paid')">Pay</button>`
const CLICK_PROMPT = 'CALL browser_act {"action":"click","selector":"button"}'

let host
let browser
let site
let page
let session

const getApprovalCard = () => page.locator('[data-approval-key]')
const clickApprovalButton = (name) => getApprovalCard().getByRole('button', { name }).click()
const getArtifactsDirectory = () => join(host.home, 'cua-preview', 'artifacts')
const startWebHost = (root) => startHost({ profile: 'web', patch: [createBrowserRow()], root })

/** The width of the image that a figure shows, once that has loaded. */
const getImageWidth = (figure) =>
  figure.locator('image').evaluate(async (element) => {
    const image = Object.assign(element.ownerDocument.createElement('img'), { src: element.getAttribute('href') })
    await image.decode()
    return image.naturalWidth
  })

async function setWorkDetails(from, to) {
  await page.openSettings('General')
  await page.getByRole('dialog').getByRole('button', { name: from, exact: true }).first().click()
  await page.getByRole('menuitem', { name: to }).click()
  await page.getByRole('dialog').getByRole('button', { name: 'Close' }).click()
}

before(async () => {
  ;[host, browser, site] = await Promise.all([
    startWebHost(),
    launchChromium(),
    startSite({ '/': OUTER_PAGE, '/inner': INNER_PAGE }),
  ])
  page = await openUi(browser, host)
  session = await createConversation(host, 'Shopper')
  await session.sendPrompt(`CALL browser_navigate ${JSON.stringify({ url: site.origin })}`)
  await page.openConversation('Shopper')
  await getApprovalCard().getByText('The tab is blank.').waitFor()
  await clickApprovalButton('Allow once')
  await session.waitForRequest('status: 200')
})
after(() => browser.close())

test('in every Work details mode the card shows the frame with its target outlined, and the decision is applied', async () => {
  const modes = ['Detailed', 'Compact', 'Standard', 'Verbose']
  for (const [index, mode] of modes.entries()) {
    if (index > 0) await setWorkDetails(modes[index - 1], mode)
    await session.sendPrompt(CLICK_PROMPT)
    const figure = getApprovalCard().getByRole('figure').first()
    await figure.waitFor()
    assert.equal(await getImageWidth(figure), 1280)
    const outline = await Promise.all(
      ['x', 'y', 'width', 'height'].map((name) => figure.locator('rect').getAttribute(name)),
    )
    assert.deepEqual(outline.map(Number), [226, 116, 88, 48])
    const isAllowed = mode === 'Verbose'
    await clickApprovalButton(isAllowed ? 'Allow once' : 'Reject')
    await session.waitForRequest(isAllowed ? 'allowed-once' : 'the user rejected')
    await session.waitForIdle()
    assert.equal(site.countHits('/paid'), isAllowed ? 1 : 0)
  }
})

test("another tool's card is unchanged, even while a browser approval is pending in another conversation", async () => {
  const other = await createConversation(host, 'Shell user')
  await session.sendPrompt(CLICK_PROMPT)
  await getApprovalCard().getByRole('figure').first().waitFor()
  const command = {
    command: 'echo stock-preview',
    description: 'Echo',
    sandbox_permissions: 'danger-full-access',
    justification: 'Test',
  }
  await other.sendPrompt(`CALL bash ${JSON.stringify(command)}`)
  await page.openConversation('Shell user')
  await getApprovalCard().getByText('echo stock-preview').waitFor()
  assert.equal(await getApprovalCard().getByRole('figure').count(), 0)
  await clickApprovalButton('Reject')
  await page.openConversation('Shopper')
  await getApprovalCard().getByRole('figure').first().waitFor()
  await clickApprovalButton('Reject')
  await session.waitForRequest('the user rejected')
  await session.waitForIdle()
})

test('the frame route serves only frames from the browser tools', async () => {
  const fetchStatus = async (name) => {
    const url = `${host.client.origin}/api/dsh-watch/frame?name=${encodeURIComponent(name)}`
    return (await fetch(url, { headers: { cookie: host.client.cookie } })).status
  }
  const [frame] = readdirSync(getArtifactsDirectory())
  const [foreign, link] = ['after-click-1000000000000.png', 'after-click-1000000000001.png']
  writeFileSync(join(getArtifactsDirectory(), foreign), Buffer.alloc(200))
  symlinkSync(frame, join(getArtifactsDirectory(), link))
  copyFileSync(join(getArtifactsDirectory(), frame), join(getArtifactsDirectory(), '..', frame))
  const statuses = await Promise.all(
    [frame, foreign, link, `../${frame}`, join(getArtifactsDirectory(), frame), ''].map(fetchStatus),
  )
  assert.deepEqual(statuses, [200, 404, 404, 404, 404, 404])
})

test('after a restart a row shows before and after, and keeps its size when a frame is gone', async () => {
  await session.callTool('browser_act', { action: 7 })
  await host.stop()
  host = await startWebHost(host.root)
  const sizes = []
  for (const isPruned of [false, true]) {
    if (isPruned) rmSync(getArtifactsDirectory(), { recursive: true })
    page = await openUi(browser, host)
    // The harness rewrote the patch that stored the mode, and the other modes collapse finished rows.
    if (!isPruned) await setWorkDetails('Detailed', 'Verbose')
    await page.openConversation('Shopper')
    const rows = page.locator('[data-tool=browser_act]')
    const figures = rows.filter({ hasText: 'Done' }).getByRole('figure')
    await figures.first().scrollIntoViewIfNeeded()
    assert.deepEqual(await figures.locator('figcaption').allTextContents(), ['Before', 'After'])
    if (isPruned) await figures.last().getByText('This screenshot is not available.').waitFor()
    else assert.equal(await getImageWidth(figures.last()), 1280)
    sizes.push(Math.round((await figures.last().boundingBox()).height))
    await rows.getByText('Failed', { exact: true }).waitFor()
    assert.deepEqual(page.errors, [])
  }
  assert.equal(sizes[0], sizes[1])
})
