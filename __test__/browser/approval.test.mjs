import assert from 'node:assert/strict'
import { before, test } from 'node:test'
import { createBrowserRow } from '../../scripts/harness/browser/browser.mjs'
import { PAGES } from '../../scripts/harness/browser/pages.mjs'
import { startSite } from '../../scripts/harness/browser/site.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'

/** Evaluates the response to /script, and then requests /executed. */
const CONTROLLED_PAGE = `<button id=pay>Pay</button><button id=other>Other</button><a id=link href=/done>Link</a><script>
  addEventListener('click', () => fetch('/clicked'), true)
  fetch('/script').then((response) => response.text()).then((code) => { eval(code); fetch('/executed') })</script>`
const DEV_PAGE = `<button id=stay onclick="this.after('stayed')">Stay</button><a id=link href=OTHER/done?link>Out</a>
  <button id=script onclick="location = 'OTHER/done?script'">S</button>
  <button id=popup onclick="window.open('OTHER/done?popup', '', 'noopener')">P</button><iframe src=OTHER/inner></iframe>`

let host
let site
let devSite
let scriptResponse
let decideApproval
const approvalPrompts = []

before(async () => {
  site = await startSite({
    ...PAGES,
    '/controlled': CONTROLLED_PAGE,
    '/script': (_request, response) => {
      scriptResponse = response
    },
  })
  devSite = await startSite({ ...PAGES, '/dev': DEV_PAGE })
  host = await startHost({ profile: 'web', patch: [createBrowserRow({ allowOrigins: [devSite.origin], settle: 500 })] })
  await host.client.handleApprovals((request) => {
    approvalPrompts.push(request.displayReason)
    return decideApproval()
  })
})

async function openPage(url) {
  decideApproval = () => 'allowed-once'
  const session = await host.createSession()
  await session.callTool('browser_navigate', { url })
  return {
    session,
    performAction: (action, selector, extraArgs) => session.callTool('browser_act', { action, selector, ...extraArgs }),
  }
}

test('each action has a one-line approval prompt in both languages, and an unusable target has none', async () => {
  const { performAction, session } = await openPage(`${site.origin}/form`)
  const fields = [
    { selector: '[name=name]', value: '张三' },
    { selector: '#pw', value: 'marker' },
    { selector: 'select', value: 'bj' },
  ]
  await performAction('fill', undefined, { fields })
  await performAction('press', '#pw', { value: 'z' })
  const siteHost = new URL(site.origin).host
  assert.deepEqual(approvalPrompts.splice(0), [
    { en: `Open ${site.origin}/form`, zh: `打开 ${site.origin}/form` },
    {
      en: `On ${siteHost}: fill “Name” with “张三”; fill “Password” with ••••••; select “北京” in “City”`,
      zh: `在 ${siteHost} 上：在“Name”中填写“张三”；在“Password”中填写••••••；在“City”中选择“北京”`,
    },
    { en: `On ${siteHost}: press •••••• in “Password”`, zh: `在 ${siteHost} 上：在“Password”中按下••••••` },
  ])
  const unusable = { '#absent': 'No element', button: 'ambiguous', '#off': 'disabled', '[[': 'not valid CSS' }
  for (const [selector, cause] of Object.entries(unusable)) {
    assert.match(await performAction('click', selector), new RegExp(`^Error: Nobody was asked.*${cause}`))
  }
  await session.callTool('browser_snapshot')
  await session.callTool('browser_screenshot')
  assert.deepEqual(approvalPrompts, [])
})

test('nothing is clicked if the page changes while the user decides', async () => {
  const { performAction, session } = await openPage(`${site.origin}/done`)
  const addOverlay = `document.body.insertAdjacentHTML('beforeend', '<div style="position: fixed; inset: 0">Ad</div>')`
  for (const [selector, code, cause] of [
    ['#pay', 'pay.replaceWith(pay.cloneNode(true))', 'was replaced'],
    ['#pay', "pay.textContent = 'Delete all'", 'renamed to "Delete all"'],
    ['#pay', addOverlay, 'covered by\n> div "Ad"'],
    ['#pay', `pay.onmouseenter = () => ${addOverlay}`, 'covered by'],
    ['#pay', "history.pushState(0, '', '?moved')", 'navigated'],
    ['#pay', "location = '/executed'; throw 0", 'navigated'],
    ['#link', "link.href = '/elsewhere'", 'destination changed'],
    [undefined, 'pay.focus()', 'focus is on an element'],
  ]) {
    scriptResponse = undefined
    decideApproval = () => 'allowed-once'
    await session.callTool('browser_navigate', { url: `${site.origin}/controlled` })
    decideApproval = async () => {
      const executedCount = site.countHits('/executed')
      ;(await waitUntil(() => scriptResponse)).end(code)
      await waitUntil(() => site.countHits('/executed') > executedCount)
      return 'allowed-once'
    }
    const result = await (selector
      ? performAction('click', selector)
      : performAction('press', selector, { value: 'Enter' }))
    assert.match(result, new RegExp(`^browser_act was NOT performed, although.*${cause}`))
  }
  assert.equal(site.countHits('/clicked'), 0)
  decideApproval = () => 'allowed-once'
  await performAction('click', '#pay')
  await waitUntil(() => site.countHits('/clicked') === 1)
})

test('the four kinds of denial have distinct messages, return no image, and perform no action', async () => {
  const { session } = await openPage(`${site.origin}/done`)
  const url = `${site.origin}/refused`
  async function assertDenied(caller, cause) {
    const { text, isError, request } = await caller.callToolDetailed('browser_navigate', { url })
    assert.match(text, new RegExp(`^browser_navigate was NOT performed: .*${cause}.*stop and ask.*granted: false`, 's'))
    assert.ok(!isError && !JSON.stringify(request.blocks).includes('"image"'))
  }
  decideApproval = () => 'rejected'
  await assertDenied(session, 'the user rejected tool "browser_navigate"')
  decideApproval = () => 'cancelled'
  await assertDenied(session, 'was cancelled')

  const [hostWithoutUser, hostWithNeverPolicy] = await Promise.all([
    startHost({ patch: [createBrowserRow()] }),
    startHost({ patch: [createBrowserRow(), { id: 'approval', config: { policy: 'never' } }] }),
  ])
  await assertDenied(await hostWithoutUser.createSession(), 'no way to ask')
  await assertDenied(await hostWithNeverPolicy.createSession(), 'policy is "never"')
  await Promise.all([hostWithoutUser.stop(), hostWithNeverPolicy.stop()])
  assert.equal(site.countHits('/refused'), 0)
})

test('allowOrigins exempts its own pages, and nothing that they lead to', async () => {
  approvalPrompts.length = 0
  const { performAction, session } = await openPage(`${devSite.origin}/dev`)
  decideApproval = () => 'rejected'
  assert.match(await performAction('click', '#stay'), /allowOrigins has this site.*stayed/s)
  assert.match(await performAction('click', '#script'), /led to .*done\?script.* not opened/)
  assert.deepEqual(approvalPrompts, [])
  assert.match(await performAction('click', '#link'), /the user rejected/)
  assert.match(await performAction('click', '#inner'), /the user rejected/)
  assert.match(approvalPrompts[1].en, /click “Pay” \(in a frame of localhost:/)
  assert.match(await performAction('click', '#popup'), /led to .*done\?popup.* not opened/)
  const url = `${devSite.origin}/redirect?to=${devSite.otherOrigin}/done`
  assert.match(await session.callTool('browser_navigate', { url }), /not opened/)
  assert.equal(devSite.countHits(`GET ${devSite.otherOrigin}/done`), 0)
  decideApproval = () => 'allowed-once'
  assert.match(await performAction('click', '#link'), /All done/)
})

test('a session that used the browser is readable after a restart', async () => {
  const { session } = await openPage(`${site.origin}/done`)
  await host.stop()
  const next = await startHost({
    profile: 'web',
    root: host.root,
    patch: [createBrowserRow({ chromePath: '/absent' })],
  })
  const resumed = await next.getSession(session.id).resume()
  assert.match(await resumed.callTool('browser_navigate', { url: site.origin }), /^Error: `chromePath` names \/absent/)
})
