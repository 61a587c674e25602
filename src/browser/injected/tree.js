// Traversal of the flat tree, which includes shadow roots and slots.

/** @type {WeakMap<Element, ShadowRoot>} */
const closedRoots = new WeakMap()

/** `activity.js` sends a marker node in one event, and appends it to a closed root before the next event. */
function collectClosedRoots() {
  /** @type {EventTarget | null} */
  let marker = null
  addEventListener('dsh-watch-root', (event) => {
    const root = marker instanceof Node && marker.getRootNode()
    if (root instanceof ShadowRoot) closedRoots.set(root.host, root)
    marker = event instanceof FocusEvent ? event.relatedTarget : null
  })
}

/** @param {Element} element */
const getShadowRoot = (element) => element.shadowRoot ?? closedRoots.get(element)

/** @param {Element} element @param {(child: Node) => void} visit */
function forEachChild(element, visit) {
  const slotted = element instanceof HTMLSlotElement ? element.assignedNodes() : undefined
  if (slotted?.length) for (const child of slotted) visit(child)
  else for (let child = (getShadowRoot(element) ?? element).firstChild; child; child = child.nextSibling) visit(child)
}

/** @param {Element} element @returns {Element | null} */
function getParent(element) {
  const parent = element.assignedSlot ?? element.parentNode
  if (parent instanceof ShadowRoot) return parent.host
  return parent instanceof Element ? parent : null
}

/** @param {Element | null} element @param {(candidate: Element) => boolean} predicate */
function findClosest(element, predicate) {
  let candidate = element
  while (candidate && !predicate(candidate)) candidate = getParent(candidate)
  return candidate
}

/** @param {string} selector @param {Document | ShadowRoot} root @returns {Element[]} */
function queryAll(selector, root = document) {
  const shadowMatches = [...root.querySelectorAll('*')].flatMap((element) => {
    const shadow = getShadowRoot(element)
    return shadow ? queryAll(selector, shadow) : []
  })
  return [...root.querySelectorAll(selector), ...shadowMatches]
}

/** @param {(root: Document | ShadowRoot) => Element | null} select */
function findInnermost(select) {
  let element = select(document)
  for (;;) {
    const shadow = element && getShadowRoot(element)
    const inner = shadow && select(shadow)
    if (!inner || inner === element) return element
    element = inner
  }
}

const getFocused = () => findInnermost((root) => root.activeElement)

/** @param {number} x @param {number} y */
const getElementAt = (x, y) => findInnermost((root) => root.elementFromPoint(x, y))

/** @param {Element} element */
const isVisible = (element) =>
  element.checkVisibility({ visibilityProperty: true }) || getComputedStyle(element).display === 'contents'

/** False in a sandboxed document, where each attempt to run a listener logs an error. */
const canRunScripts = () => !matchMedia('(scripting: none)').matches
