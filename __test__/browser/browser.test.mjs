import assert from 'node:assert/strict'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, test } from 'node:test'
import { createBrowserRow, findBrowserProcess, findRef } from '../../scripts/harness/browser/browser.mjs'
import { PAGES } from '../../scripts/harness/browser/pages.mjs'
import { startSite } from '../../scripts/harness/browser/site.mjs'
import { parseNoticeLines, startWatch, waitForNotice } from '../../scripts/harness/clients/notices.mjs'
import { FULL_ACCESS_ENV } from '../../scripts/harness/host/environment.mjs'
import { startHost, waitUntil } from '../../scripts/harness/index.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'

let host
let site
before(async () => {
  site = await startSite(PAGES)
  host = await startHost({ env: FULL_ACCESS_ENV, patch: [createBrowserRow()] })
})

async function openPage(path, targetHost = host) {
  const session = await targetHost.createSession()
  const navigateTo = (to) => session.callTool('browser_navigate', { url: site.origin + to })
  const performAction = (action, selector, value, extraArgs) =>
    session.callTool('browser_act', { action, selector, value, ...extraArgs })
  return {
    session,
    navigateTo,
    performAction,
    navigationResult: await navigateTo(path),
    takeSnapshot: (args) => session.callTool('browser_snapshot', args),
  }
}

test('no browser runs until a navigation, which reports its status and where it landed', async () => {
  const idleSession = await host.createSession()
  assert.match(await idleSession.callTool('browser_snapshot'), /No page is open/)
  for (const url of ['file:///etc/passwd', 'javascript:1', 'chrome://version', 'example.test']) {
    assert.match(await idleSession.callTool('browser_navigate', { url }), /^Error: `url` must be/)
  }
  assert.equal(findBrowserProcess(host), undefined)

  const { navigationResult, navigateTo, session } = await openPage('/redirect?to=/done')
  assert.match(
    navigationResult,
    /full access\)\nlanded at: .*\/done\nstatus: 200\ntitle: "Done"\n.*the tab was blank\n/,
  )
  assert.match(navigationResult, /\n> heading: All done/)
  assert.match(await navigateTo('/absent'), /status: 404/)
  assert.match(await navigateTo('/empty'), /^No page was opened \(HTTP 204\)(?!.*status)/s)
  const url = `http://127.0.0.1:${await findFreePort()}/`
  assert.match(await session.callTool('browser_navigate', { url }), /could not be loaded: net::ERR_CONNECTION_REFUSED/)
  const { command } = findBrowserProcess(host)
  assert.doesNotMatch(command, /remote-debugging-port/)
  assert.equal(command.includes('--no-sandbox'), process.getuid() === 0)
})

test('a form is filled, chosen from and submitted, and its password is never shown', async () => {
  const { performAction, navigationResult, takeSnapshot } = await openPage('/form')
  const results = [navigationResult]
  const performAndRecord = async (...args) => results[results.push(await performAction(...args)) - 1]
  assert.match(await performAndRecord('fill', '[name=name]', ''), /Now shown:\n> +textbox "Name" \[e\d+\] required/)
  assert.match(await performAndRecord('submit', 'form'), /NOT performed.*not valid:\n> textbox "Name"/)
  const values = { Name: '张三', Password: 'marker 密码', Terms: 'true', Day: '2027-01-31', Bio: 'new' }
  const fields = Object.entries(values).map(([name, value]) => ({ ref: findRef(navigationResult, `"${name}"`), value }))
  assert.match(
    await performAndRecord('fill', undefined, undefined, { fields }),
    /"张三".*password filled.*checked.*"new"/s,
  )
  assert.match(await performAndRecord('select', 'select', '北京'), /value="北京"/)
  assert.match(await performAndRecord('select', 'select', 'Rome'), /^Error: .*no such option.*\n> "Paris","北京"/)
  assert.match(await performAndRecord('fill', '[name=day]', 'Monday'), /^Error: .*type is date/)
  await performAndRecord('click', '#reveal')
  results.push(await takeSnapshot())
  assert.match(await performAndRecord('submit', '[name=name]'), /status: 200.*All done/s)
  const sent = Object.fromEntries(new URL(site.hits.at(-1).slice(4)).searchParams)
  assert.deepEqual(sent, { action: '', name: '张三', pw: 'marker 密码', city: 'bj', terms: 'on', day: '2027-01-31' })
  assert.doesNotMatch(results.join('\n'), /marker/)
})

test('React handles a fill as typing; keys, hovering and scrolling reach the page', async () => {
  const { performAction, navigateTo, takeSnapshot } = await openPage('/react')
  assert.match(await performAction('fill', 'input', '你好'), /Now shown:.*State: \(你好\)/s)
  assert.match(await performAction('fill', 'input', ''), /Now shown:.*State: \(\)/s)
  await navigateTo('/widgets')
  assert.doesNotMatch(await takeSnapshot(), /Submenu|Hidden|Folded/)
  assert.match(await performAction('hover', '#menu'), /Now shown:\n> Submenu/)
  assert.match(await performAction('press', '#keys', 'x'), /value="x"\n> Pressed x false/)
  assert.match(await performAction('press', undefined, 'Control+A'), /Pressed a true/)
  assert.match(await performAction('scroll'), /scrolled to 720 of.*Scrolled/s)
})

test('shadow roots and frames are read and acted in', async () => {
  const { performAction, takeSnapshot } = await openPage('/nested')
  const outline = await takeSnapshot()
  assert.match(
    outline,
    /"In open".*"In closed".*slotted\n> iframe "Same":\n> {2}Inline frame\n.*"Foreign":\n> {2}button "Pay"/s,
  )
  assert.match(await performAction('click', '.open'), /Now shown:\n> open clicked/)
  assert.match(await performAction('click', '.closed'), /Now shown:\n> closed clicked/)
  assert.match(await performAction('click', undefined, undefined, { ref: findRef(outline, '"Pay"') }), /inner clicked/)
})

test('nested controls, slots, panes, sandboxed frames, worklets and modals behave as they do for a user', async () => {
  const { performAction, navigationResult, takeSnapshot } = await openPage('/edge-cases')
  const selectByRef = (text) => ({ ref: findRef(navigationResult, text) })
  assert.doesNotMatch(navigationResult, /Errors/)
  assert.match(await performAction('click', '#card'), /Now shown:\n> opened\n/)
  assert.match(await performAction('click', undefined, undefined, selectByRef('"Save changes"')), /Now shown:\n> saved/)
  assert.match(await performAction('scroll', undefined, 'down', selectByRef('region')), /scrolled to 36 of/)
  assert.match(await performAction('click', '#box'), /^click(?!.*Errors).*checked/s)
  assert.match(await performAction('scroll'), /scrolled to 720 of/)
  assert.match(await performAction('click', '#extras'), /Loaded/)
  assert.doesNotMatch(await takeSnapshot(), /Invoice/)
})

test('a snapshot stays within its byte budget, and one query finds any row', async () => {
  const { takeSnapshot, performAction, navigateTo } = await openPage('/table')
  const first = await takeSnapshot()
  assert.ok(Buffer.byteLength(first) < 16_200)
  const [, offset] = /\d+ of 2003 lines are left out; .* offset (\d+)/.exec(first)
  assert.match(await takeSnapshot({ offset: Number(offset) }), new RegExp(`\n\n> +row: ${offset - 3} \\|`))
  const ref = findRef(await takeSnapshot({ query: 'customer 1999' }), 'Customer 1999')
  assert.match(await performAction('click', undefined, undefined, { ref }), /page: .*\/order\/1999\n/)
  await navigateTo('/table')
  assert.match(await performAction('click', undefined, undefined, { ref }), /^Error: .*gone or was renamed/)
})

test('a late reaction is in the result, and a request that never completes is reported', async () => {
  const { performAction } = await openPage('/late')
  assert.match(await performAction('click', '#timer'), /Now shown:\n> from a timer/)
  assert.match(await performAction('click', '#request'), /Now shown:\n> from the server/)
  assert.match(await performAction('click', '#endless'), /had not settled .*a request is still open/)
})

test('dialogs, downloads, file choosers and popups are each handled and reported', async () => {
  const { performAction, navigateTo, takeSnapshot } = await openPage('/dialogs')
  assert.match(await performAction('click', '#alert'), /A dialog \(alert\) displayed "你好 \ufffd"/)
  assert.match(await performAction('click', '#confirm'), /"Sure\?". It was dismissed.*> Kept/s)
  assert.match(
    await performAction('click', '#confirm', undefined, { accept_dialog: true }),
    /It was accepted.*> Deleted/s,
  )
  assert.match(await performAction('click', '#download'), /download of "a.zip" .* was blocked/)
  assert.match(await navigateTo('/file'), /download of "a.zip" .* was blocked/)
  assert.match(await performAction('click', '#upload'), /file chooser/)
  assert.match(await performAction('click', '#opener'), /A popup opened.*> In the popup/s)
  assert.match(await performAction('click', 'button'), /The popup closed.*> Deleted/s)
  assert.match(await performAction('click', '#blank'), /A popup opened.*> In the popup/s)
  await navigateTo('/done')
  assert.match(await takeSnapshot(), /All done/)
})

test('both frames are kept, the model gets the second, and a screenshot stays in the artifacts directory', async () => {
  const { session } = await openPage('/widgets')
  const { text, request } = await session.callToolDetailed('browser_act', { action: 'hover', selector: '#menu' })
  const [before, after] = ['approval', 'after'].map((kind) =>
    readFileSync(new RegExp(`/\\S+/${kind}-hover-\\d+.png`).exec(text)[0]),
  )
  assert.notDeepEqual(before, after)
  const images = request.blocks.flatMap(({ content }) => content ?? []).filter(({ type }) => type === 'image')
  assert.equal(images.length, 1)
  const result = (await session.readEvents()).findLast(({ type }) => type === 'tool/result')
  assert.match(JSON.stringify(result.data.message), /"name":"after-hover-/)

  const directory = join(host.home, 'cua-preview', 'artifacts')
  const readImageHeight = (name) => readFileSync(join(directory, name)).readUInt32BE(20)
  await session.callTool('browser_screenshot', { name: '窗口' })
  await session.callTool('browser_screenshot', { name: 'whole.png', full_page: true })
  assert.ok(readImageHeight('窗口.png') === 800 && readImageHeight('whole.png') > 3000)
  assert.match(await session.callTool('browser_screenshot', { name: '../out' }), /^Error: `name` must be/)
  assert.ok(!existsSync(join(directory, '..', 'out.png')))
})

test("a token in a page is masked in each result and in a watch's notice", async () => {
  const token = `ghp_${'a1B2'.repeat(9)}`
  const script = `console.error('denied ${token}'); alert('${token}')`
  using tokenSite = await startSite({
    '/': `<title>${token}</title><p>key ${token}</p><button onclick="${script}">Use ${token}</button>`,
  })
  const session = await host.createSession()
  const results = [await session.callTool('browser_navigate', { url: `${tokenSite.origin}/` })]
  await startWatch(session, { source: 'browser', until: 'denied' })
  results.push(await session.callTool('browser_act', { action: 'click', selector: 'button' }))
  results.push(await waitForNotice(session, 'denied'), await session.callTool('browser_snapshot'))
  for (const result of results) assert.match(result, /GitHub token masked by dsh-watch/)
  assert.ok(!JSON.stringify(session.requests).includes(token.slice(0, 12)))
})

test('a watch receives only the errors of its own session', async () => {
  const [own, other] = [await openPage('/broken'), await openPage('/broken')]
  await startWatch(own.session, { source: 'browser', until: 'HTTP 404', pattern: '.' })
  assert.match(await other.performAction('click', 'button'), /Errors in the page \(3\): "console.error: bad thing/)
  await own.performAction('click', 'button')
  const receivedLines = []
  while (!receivedLines.join().includes('404'))
    receivedLines.push(...parseNoticeLines(await waitForNotice(own.session)))
  const errorLines = receivedLines.filter((line) => !line.startsWith(' '))
  assert.equal(errorLines.length, 3)
  assert.match(
    errorLines.join('\n'),
    /^console.error: bad thing .*\nUncaught TypeError.*\nrequest failed: GET .*missing: HTTP 404$/,
  )
})

test('sessions share no cookies, a killed browser is replaced, and the next one exits with the host', async () => {
  const [one, two] = [await openPage('/cookie'), await openPage('/cookie')]
  assert.match(two.navigationResult, /Cookie: none/)
  assert.match(await one.navigateTo('/cookie'), /Cookie: seen=1/)
  await startWatch(two.session, { source: 'browser' })
  process.kill(findBrowserProcess(host).pid, 'SIGKILL')
  assert.match(
    await one.performAction('click', 'body'),
    /^Error: The page was lost, because the browser exited.\nNo page is open/,
  )
  assert.match(parseNoticeLines(await waitForNotice(two.session))[0], /The page was lost/)
  assert.match(await two.navigateTo('/done'), /The page was lost.*All done/s)
  await host.kill()
  await waitUntil(() => !findBrowserProcess(host))
})

test('a page that never loads or never responds times out, and an idle browser closes', async () => {
  const shortTimeoutHost = await startHost({
    env: FULL_ACCESS_ENV,
    patch: [createBrowserRow({ timeoutMs: 4000, closeAfterMs: 1500 })],
  })
  const pages = [await openPage('/cookie', shortTimeoutHost)]
  const cases = [
    openPage('/endless', shortTimeoutHost).then(({ navigationResult }) =>
      assert.match(navigationResult, /not finished loading.*So far/s),
    ),
    openPage('/never', shortTimeoutHost).then(({ navigationResult }) =>
      assert.match(navigationResult, /server did not respond/),
    ),
    openPage('/dialogs', shortTimeoutHost).then(async ({ session, performAction, navigateTo }) => {
      await startWatch(session, { source: 'browser', pattern: 'nothing', timeout_s: 8 })
      await navigateTo('/dialogs')
      assert.match(
        await performAction('click', '#spin'),
        /may or may not have been performed.*did not respond for 4 s/s,
      )
      assert.match(await navigateTo('/done'), /All done/)
    }),
  ]
  await Promise.all(cases)
  const directory = join(shortTimeoutHost.home, 'dsh-watch', 'sdk', 'browser')
  await waitUntil(() => !findBrowserProcess(shortTimeoutHost) && readdirSync(directory).length === 0)
  assert.match(await pages[0].navigateTo('/cookie'), /closed for being idle.*Cookie: seen=1/s)
  await shortTimeoutHost.stop()
  assert.equal(findBrowserProcess(shortTimeoutHost), undefined)
})
