// An element's ARIA role and accessible name.

/** @type {Map<string, string>} */
const TAG_ROLES = new Map([
  ['aside', 'complementary'],
  ['button', 'button'],
  ['dialog', 'dialog'],
  ['fieldset', 'group'],
  ['form', 'form'],
  ['frame', 'iframe'],
  ['iframe', 'iframe'],
  ['img', 'img'],
  ['main', 'main'],
  ['meter', 'meter'],
  ['nav', 'navigation'],
  ['ol', 'list'],
  ['output', 'status'],
  ['progress', 'progressbar'],
  ['select', 'combobox'],
  ['summary', 'button'],
  ['table', 'table'],
  ['td', 'cell'],
  ['textarea', 'textbox'],
  ['th', 'cell'],
  ['tr', 'row'],
  ['ul', 'list'],
  ...[1, 2, 3, 4, 5, 6].map((level) => /** @type {const} */ ([`h${level}`, 'heading'])),
])

/** @type {Record<string, string>} */
const INPUT_ROLES = {
  button: 'button',
  checkbox: 'checkbox',
  file: 'button',
  image: 'button',
  number: 'spinbutton',
  radio: 'radio',
  range: 'slider',
  reset: 'button',
  search: 'searchbox',
  submit: 'button',
}

/** @param {string} list */
const toSet = (list) => new Set(list.split(' '))

const FIELD_ROLES = toSet('textbox searchbox combobox slider spinbutton')
const CONTAINER_ROLES = toSet(
  'form search main navigation complementary banner contentinfo region dialog alertdialog alert status group ' +
    'radiogroup list listbox menu menubar tablist tabpanel toolbar tree table grid treegrid iframe',
)
const NON_TEXT_TAGS = toSet('script style template noscript select textarea')

/** @param {string} text */
const collapseWhitespace = (text) => text.replace(/[\s\p{Cc}]+/gu, ' ').trim()

/** @param {Element} element */
function getRole(element) {
  if (element.hasAttributes()) {
    const explicitRole = /^[a-z]+/.exec(element.getAttribute('role') ?? '')?.[0]
    if (explicitRole && explicitRole !== 'presentation' && explicitRole !== 'none') return explicitRole
    if (element.localName === 'a' && element.hasAttribute('href')) return 'link'
    if (element.hasAttribute('contenteditable') && isEditable(element)) return 'textbox'
  }
  const tag = element.localName
  if (tag === 'input' && element instanceof HTMLInputElement) return INPUT_ROLES[element.type] ?? 'textbox'
  return TAG_ROLES.get(tag) ?? ''
}

/** @param {Element} element @returns {element is HTMLElement} */
const isEditable = (element) => element instanceof HTMLElement && element.isContentEditable

/** @type {Map<Node, Map<Element | null, HTMLLabelElement[]>>} */
const labelsByRoot = new Map()

const clearLabelCache = () => labelsByRoot.clear()

/** Cached, because `element.labels` searches the whole document on each call. @param {Element} element */
function getLabels(element) {
  if (!('labels' in element)) return []
  const root = /** @type {ParentNode} */ (element.getRootNode())
  const labels = labelsByRoot.get(root) ?? Map.groupBy(root.querySelectorAll('label'), (label) => label.control)
  labelsByRoot.set(root, labels)
  return labels.get(element) ?? []
}

/** The rendered text, excluding field values. @param {Element} element @returns {string} */
function getText(element) {
  if (!element.firstElementChild && !getShadowRoot(element) && element.localName !== 'slot') return element.textContent
  let text = ''
  forEachChild(element, (child) => {
    if (child instanceof Text) text += child.data
    if (!(child instanceof Element) || NON_TEXT_TAGS.has(child.localName)) return
    if (child.getAttribute('aria-hidden') === 'true' || !(child instanceof SVGElement || isVisible(child))) return
    const inner = child.getAttribute('aria-label') ?? child.getAttribute('alt') ?? getText(child)
    text += getComputedStyle(child).display === 'inline' && child.localName !== 'br' ? inner : ` ${inner} `
  })
  return text
}

/** @param {Element} element @param {string} role */
function getOwnText(element, role) {
  if (element instanceof HTMLInputElement) {
    const isButton = role === 'button' && element.type !== 'file' && !isSecret(element)
    return isButton ? element.alt || element.value || element.type : ''
  }
  if (role === 'group' || role === 'table') {
    return element.querySelector(':scope > legend, :scope > caption')?.textContent
  }
  return FIELD_ROLES.has(role) || CONTAINER_ROLES.has(role) ? '' : (element.getAttribute('alt') ?? getText(element))
}

/** @param {Element} element @param {string} role */
function getName(element, role) {
  const root = /** @type {Document} */ (element.getRootNode())
  const ids = element.getAttribute('aria-labelledby')?.split(/\s+/) ?? []
  /** @param {Element[]} elements */
  const joinText = (elements) => (elements.length > 0 ? collapseWhitespace(elements.map(getText).join(' ')) : '')
  /** @param {string} name */
  const readAttribute = (name) => collapseWhitespace(element.getAttribute(name) ?? '')
  return (
    joinText(ids.flatMap((id) => root.getElementById?.(id) ?? [])) ||
    readAttribute('aria-label') ||
    joinText(getLabels(element)) ||
    collapseWhitespace(getOwnText(element, role) ?? '') ||
    readAttribute('title') ||
    readAttribute('placeholder')
  )
}

/** @type {WeakSet<Element>} */
const secretFields = new WeakSet()
/** @type {Set<string>} Identifies a password that the page copies into another field. */
const secretValues = new Set()

/** A field stays secret after "show password" has changed its type. @param {Element} element */
function isSecret(element) {
  if (!(element instanceof HTMLInputElement)) return false
  const isMasked = () => getComputedStyle(element).getPropertyValue('-webkit-text-security') !== 'none'
  if (element.type === 'password' || /-password/.test(element.autocomplete) || (element.isConnected && isMasked())) {
    secretFields.add(element)
  }
  if (secretFields.has(element) && element.value.length > 3) secretValues.add(element.value)
  return secretFields.has(element)
}

/** Records a password field whose type changes before `isSecret` is first called on it. */
function trackRevealedSecrets() {
  new MutationObserver((mutations) => {
    for (const { target, oldValue } of mutations) {
      if (oldValue?.toLowerCase() === 'password' && target instanceof Element) secretFields.add(target)
    }
  }).observe(document, { subtree: true, attributeFilter: ['type'], attributeOldValue: true })
}

/** @param {Element} element */
const isDisabled = (element) =>
  findClosest(element, (outer) => outer.matches('[aria-disabled=true], [inert], :disabled:not(fieldset)')) !== null
