// The wire format between the host and a model.

const getContentBlocks = (content) =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? [])

/** The text of a message's content, tool results included. */
export const extractText = (content) =>
  getContentBlocks(content)
    .map((block) => block.text ?? extractText(block.content))
    .join('\n')

/** The host appends a new snapshot of its runtime context whenever that changes. */
export const isRuntimeContext = ({ text = '' }) => text.startsWith('Current runtime context')

export function parseRequest({ messages, system, tools = [] }) {
  const lastAssistantIndex = messages.findLastIndex(({ role }) => role === 'assistant')
  const listBlocks = (start) => messages.slice(start).flatMap(({ content }) => getContentBlocks(content))
  const blocks = listBlocks(lastAssistantIndex + 1).filter((block) => !isRuntimeContext(block))
  const context = listBlocks(0).findLast(isRuntimeContext)?.text ?? ''
  return { text: extractText(blocks), blocks, context, messages, system: extractText(system), tools }
}

function streamBlock(response, block, delta, stopReason) {
  const message = { id: 'scripted', role: 'assistant', content: [], usage: { input_tokens: 1, output_tokens: 0 } }
  const events = [
    { type: 'message_start', message },
    { type: 'content_block_start', index: 0, content_block: block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: stopReason }, usage: { output_tokens: 1 } },
    { type: 'message_stop' },
  ]
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''))
}

export function sendText(response, text) {
  streamBlock(response, { type: 'text', text: '' }, { type: 'text_delta', text }, 'end_turn')
}

export function sendToolCall(response, id, name, args) {
  const delta = { type: 'input_json_delta', partial_json: JSON.stringify(args) }
  streamBlock(response, { type: 'tool_use', id, name, input: {} }, delta, 'tool_use')
}

export function sendError(response, status, message) {
  response.writeHead(status, { 'content-type': 'application/json' })
  response.end(JSON.stringify({ type: 'error', error: { type: 'api_error', message } }))
}
