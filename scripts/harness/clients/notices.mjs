// Reads notices out of model requests and session logs.

/** The texts of the watch notices in a request. */
export const getNotices = ({ blocks }) =>
  blocks.map(({ text = '' }) => text).filter((text) => text.startsWith('[watch'))

/** The texts of the plugin's messages in a session's log. */
export const getLoggedNotices = (events) =>
  events
    .filter(({ type, data }) => type === 'user/message' && data.source.kind === 'dsh-watch')
    .map(({ data }) => data.content[0].text)

/** A row of an overflowing notice: an example, its template's id, and the numbers of records and of lines. */
const TEMPLATE_ROW = /(?:\n> .*)+\n#\w{6}(?: ×(\d+))?(?: \((\d+) lines)?.*/g
const LATEST_LINES = /\nLatest, also counted above:((?:\n> .*|\n\(\d+ times\))+)/

function parseUngroupedLines(text) {
  const lines = []
  for (const line of text.split('\n')) {
    const [, repeatCount] = /^\((\d+) times\)$/.exec(line) ?? []
    const [, omittedCount] = /^\((\d+) lines? left out/.exec(line) ?? []
    if (line.startsWith('> ')) lines.push(line.slice(2))
    for (let count = 1; count < repeatCount; count++) lines.push(lines.at(-1))
    for (let count = 0; count < omittedCount; count++) lines.push(null)
  }
  return lines
}

/** Rows are ranked, so their examples have no index in the source. The latest lines repeat the end of the count. */
function parseNotice(notice) {
  const ungrouped = notice.replaceAll(
    TEMPLATE_ROW,
    (_, records, lines) => `\n(${lines ?? records ?? 1} lines left out)`,
  )
  const [before, latestText = '', after = ''] = ungrouped.split(LATEST_LINES)
  const [counted, latest] = [parseUngroupedLines(before), parseUngroupedLines(latestText)]
  const [, headerCount] = /^\[watch .*\] (\d+) lines:$/m.exec(before) ?? []
  if (latestText && headerCount && counted.length !== Number(headerCount))
    throw new Error(`The rows and the omitted lines add up to ${counted.length}, not ${headerCount}:\n${notice}`)
  return [...counted.slice(0, counted.length - latest.length), ...latest, ...parseUngroupedLines(after)]
}

/** The source's lines in `notices`, in order, with null for each line that is omitted or grouped by template. */
export const parseNoticeLines = (...notices) =>
  notices.flatMap((text) => text.split(/^(?=\[watch)/m)).flatMap(parseNotice)

/** Arms a watch and resolves to its job id. */
export async function startWatch(session, args) {
  const result = await session.callTool('watch', args)
  const [, job] = /^Watch armed \((watch-\w+)\)/.exec(result) ?? []
  if (!job) throw new Error(result)
  return job
}

/** The next notice of the session that contains `text`. */
export async function waitForNotice(session, text = '', options = {}) {
  const hasNotice = (candidate) => getNotices(candidate).some((notice) => notice.includes(text))
  const request = await session.waitForRequest(hasNotice, options)
  return getNotices(request).find((notice) => notice.includes(text))
}

/** Every notice that the session's model has received so far. */
export const getSessionNotices = (session) => session.requests.flatMap(getNotices)
