// Formats one element in the outline's notation: role "name" [ref] states.

const MAX_NAME_LENGTH = 120
const MAX_VALUE_LENGTH = 500
const MAX_OPTIONS = 25
const ARIA_STATES = ['checked', 'expanded', 'pressed', 'selected', 'invalid', 'disabled', 'required']

/** @param {string} text */
const quoteText = (text, maxLength = MAX_NAME_LENGTH) =>
  JSON.stringify(text.length > maxLength ? `${text.slice(0, maxLength)}…` : text)

/** @param {HTMLSelectElement} select */
function formatOptions({ options }) {
  const labels = [...options].slice(0, MAX_OPTIONS).map(({ label }) => quoteText(label))
  return `${labels.join(',')}${options.length > labels.length ? `,+${options.length - labels.length}` : ''}`
}

/** @param {Element} element @param {string} role */
function getDisplayValue(element, role) {
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map(({ label }) => label).join(', ')
  if (element instanceof HTMLProgressElement || element instanceof HTMLMeterElement) return String(element.value)
  const ariaValue = element.getAttribute('aria-valuetext') ?? element.getAttribute('aria-valuenow')
  if (!FIELD_ROLES.has(role)) return ariaValue
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) return element.value
  // biome-ignore lint/performance/useDomNodeTextContent: only innerText has an editor's line breaks
  return ariaValue ?? (isEditable(element) ? element.innerText.trim() : collapseWhitespace(element.textContent))
}

/** @param {Element} element @param {string} role */
function getStates(element, role) {
  const states = []
  const value = getDisplayValue(element, role)
  if (isSecret(element) || secretValues.has(value ?? '')) states.push(value ? 'password filled' : 'password')
  else if (value) states.push(`value=${quoteText(value, MAX_VALUE_LENGTH)}`)
  if (element instanceof HTMLInputElement) {
    if (element.checked) states.push('checked')
    if (/^(date|time|month|week|color|file)/.test(element.type)) states.push(`type=${element.type}`)
  }
  if (element instanceof HTMLSelectElement) states.push(`options=${formatOptions(element)}`)
  if (element.matches(':disabled')) states.push('disabled')
  if (element.matches(':required')) states.push('required')
  if (element.hasAttribute('readonly')) states.push('readonly')
  if (element.localName === 'summary') states.push(`expanded=${element.matches('[open] > *')}`)
  for (const state of ARIA_STATES) {
    const token = element.getAttribute(`aria-${state}`)
    if (token === 'true') states.push(state)
    else if (token === 'mixed' || (token === 'false' && state === 'expanded')) states.push(`${state}=${token}`)
  }
  const href = role === 'link' && element.getAttribute('href')
  if (href && !/^(#$|javascript:)/.test(href)) states.push(`href=${quoteText(href)}`)
  return states
}

/** @param {string} role @param {string} name */
const formatRole = (role, name) => (name ? `${role} ${quoteText(name)}` : role)

/** @param {Element} element @param {string} role @param {string} name */
const describeElement = (element, role, name) =>
  [formatRole(role, name), `[e${getRef(element, role, name)}]`, ...getStates(element, role)].join(' ')
