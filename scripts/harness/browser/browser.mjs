import { execFileSync } from 'node:child_process'

/** Makes the browser's DNS resolution fail for every host except loopback. */
export const LOOPBACK_ONLY_FLAG = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1'

export const findChromium = () => execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim()

export const createBrowserRow = (config) => ({
  id: 'dsh-watch-browser',
  config: { chromeArgs: [LOOPBACK_ONLY_FLAG], ...config },
})

/** The ref that follows `text` in an outline. */
export function findRef(outline, text) {
  const ref = /\[(e\d+)\]/.exec(outline.split(text)[1] ?? '')?.[1]
  if (!ref) throw new Error(`No ref follows ${text} in:\n${outline}`)
  return ref
}

/** The `{pid, command}` of the browser that the host started, if it runs. */
export function findBrowserProcess(host) {
  const processLines = execFileSync('ps', ['-ww', '-eo', 'pid,args'], { encoding: 'utf8' }).split('\n')
  const command = processLines.find(
    (line) => line.includes(`--user-data-dir=${host.home}/`) && !line.includes('--type='),
  )
  return command && { pid: Number.parseInt(command, 10), command }
}
