// The pages that the browser tests visit.
import { readFileSync } from 'node:fs'
import { resolveProjectPath } from '../../lib/project.mjs'

const createScriptHandler = (name) => (_request, response) =>
  response.end(readFileSync(resolveProjectPath('node_modules', name, 'umd', `${name}.production.min.js`)))

export const COUNTER_HTML = `<button id=count onclick="out.textContent = ++clicks + ' clicks'">Count</button><p id=out>0</p>
  <script>clicks = 0</script>`

const renderTablePage = (rows) =>
  `<title>Orders</title>${COUNTER_HTML}<table>${Array.from(
    { length: rows },
    (_, row) => `<tr><td>${row}<td>Customer ${row}<td>订单 ${row * 7}<td>open<td><a href="/order/${row}">Edit</a>`,
  ).join('')}</table>`

export const PAGES = {
  '/react.js': createScriptHandler('react'),
  '/react-dom.js': createScriptHandler('react-dom'),
  '/table': renderTablePage(2000),
  '/done': '<title>Done</title><h1>All done</h1>',
  '/redirect': (request, response) =>
    response.writeHead(302, { location: new URL(request.url, 'http://site').searchParams.get('to') }).end(),
  '/form': `<title>Sign up</title><form action=/done><input name=action type=hidden>
    <label>Name <input name=name value=old required></label>
    <label for=pw>Password</label><input id=pw name=pw type=password>
    <button type=button id=reveal onclick="pw.type = 'text'; echo.textContent = pw.value">Show</button><p id=echo></p>
    <select name=city aria-label=City><option>Paris<option value=bj>北京</select>
    <label><input type=checkbox name=terms style="display: none">Terms</label>
    <input type=date name=day aria-label=Day><div contenteditable id=bio aria-label=Bio>old</div>
    <button id=send>Send</button><button disabled id=off>Off</button></form>`,
  '/react': `<div id=root></div><script src=/react.js></script><script src=/react-dom.js></script><script>
    const h = React.createElement
    function App() {
      const [text, setText] = React.useState('old')
      return [h('input', { value: text, onChange: (event) => setText(event.target.value) }), h('p', null, 'State: (', text, ')')]
    }
    ReactDOM.createRoot(root).render(h(App))</script>`,
  '/widgets': `<style>#menu p { display: none } #menu:hover p { display: block }</style>
    <div id=menu>Menu<p>Submenu</p></div><p hidden>Hidden</p><details><summary>More</summary>Folded</details>
    <input id=keys onkeydown="pressed.textContent = 'Pressed ' + event.key + ' ' + event.ctrlKey"><p id=pressed></p>
    <div style="height: 3000px"></div><script>onscrollend = () => pressed.textContent = 'Scrolled'</script>`,
  '/nested': `<div id=open></div><div id=shut>slotted</div><iframe title=Same srcdoc="<p>Inline frame"></iframe>
    <div style="height: 1500px"></div><iframe title=Foreign src="OTHER/inner" style="padding: 20px"></iframe><script>
    for (const mode of ['open', 'closed']) {
      const root = document.getElementById(mode === 'open' ? mode : 'shut').attachShadow({ mode })
      root.innerHTML = '<button class=' + mode + '>In ' + mode + '</button><p><slot></slot></p>'
      root.firstChild.onclick = () => root.append(mode + ' clicked')
    }</script>`,
  '/inner': `<div style="height: 400px"></div><button id=inner onclick="this.after('inner clicked')">Pay</button>`,
  '/slow': (_request, response) => setTimeout(() => response.end('from the server'), 900),
  '/late': `<p id=out></p><script>const sleep = (ms) => new Promise((done) => setTimeout(done, ms))
    ;(async () => { for (;;) await sleep(300) })()</script>
    <button id=timer onclick="sleep(0).then(() => sleep(900)).then(() => out.textContent = 'from a timer')">T</button>
    <button id=request onclick="fetch('/slow').then((r) => r.text()).then((text) => out.textContent = text)">R</button>
    <button id=endless onclick="fetch('/never')">E</button>`,
  '/never': () => {},
  '/endless': (_request, response) =>
    response.writeHead(200, { 'content-type': 'text/html' }).write(`<h1>So far</h1>${' '.repeat(2000)}`),
  '/file': (_request, response) =>
    response.writeHead(200, { 'content-disposition': 'attachment; filename=a.zip' }).end('x'),
  '/popup': '<p>In the popup</p><button onclick="window.close()">Close</button>',
  '/dialogs': `<p id=out>Opener</p><button id=alert onclick="alert('你好\\n\\ud800')">A</button>
    <button id=confirm onclick="out.textContent = confirm('Sure?') ? 'Deleted' : 'Kept'">C</button>
    <a id=download href=/file>D</a> <a id=blank href=/popup target=_blank>B</a> <input type=file id=upload>
    <button id=opener onclick="window.open('OTHER/popup')">O</button><button id=spin onclick="for (;;);">S</button>`,
  '/broken': `<button onclick="console.log('fine'); console.error('bad %s', 'thing'); fetch('/missing'); null.x">B</button>`,
  '/empty': (_request, response) => response.writeHead(204).end(),
  '/worklet.js': (_request, response) => response.writeHead(200, { 'content-type': 'text/javascript' }).end(),
  '/edge-cases': `<style>html, body { height: 100%; overflow: hidden } body { overflow: auto }</style><p id=out></p>
    <div role=button aria-label=Invoice id=card style="text-align: center" onclick="out.append('opened')"
      ><button onclick="out.append('deleted')">Delete</button></div>
    <x-button id=host onclick="out.textContent = 'saved'">Save changes</x-button>
    <div style="height: 40px; overflow: auto">Log<p style="height: 400px"></div>
    <iframe sandbox srcdoc="<input type=checkbox id=box>"></iframe>
    <button id=extras onclick="CSS.paintWorklet.addModule('/worklet.js').then(() => modal.showModal())">X</button>
    <dialog id=modal>Loaded</dialog><p style="height: 2000px"></p><script>
    host.attachShadow({ mode: 'open' }).innerHTML = '<button style="padding: 0; border: 0"><slot>'</script>`,
  '/cookie': (request, response) =>
    response.writeHead(200, { 'set-cookie': 'seen=1' }).end(`Cookie: ${request.headers.cookie ?? 'none'}`),
}
