// Binds each step of an action to an element, and verifies that the element is unchanged after the approval.

/** @typedef {{selector: string} | {ref: number} | 'focus' | 'page'} Locator */
/** @typedef {{element: Element, action: string, value: string, info: ReturnType<typeof getElementInfo>}} Target */

/** @type {Target[]} One for each of the action's steps. */
const targets = []

/** @param {Element} element */
const getCurrentName = (element) => getName(element, getRole(element))

/** @param {Element} element */
const isWholePage = (element) => element === document.body || element === document.documentElement

/** @param {Element} element @returns {HTMLFormElement | null} */
function getForm(element) {
  const form = element.localName !== 'form' && 'form' in element ? element.form : element.closest('form')
  return form instanceof HTMLFormElement ? form : null
}

/** @param {Element} element @returns {element is HTMLButtonElement | HTMLInputElement} */
const isSubmitter = (element) =>
  (element instanceof HTMLButtonElement || element instanceof HTMLInputElement) && /submit|image/.test(element.type)

/** `element` if it is a submit button, otherwise its form's default button. @param {Element} element */
const getSubmitter = (element) =>
  [element, ...(getForm(element)?.querySelectorAll('button, input') ?? [])].find(isSubmitter) ?? null

/** @param {HTMLSelectElement} select @param {string} value */
function findOption(select, value) {
  const options = [...select.options].filter((option) => !option.matches(':disabled'))
  const option =
    options.find(({ label }) => label === collapseWhitespace(value)) ?? options.find((item) => item.value === value)
  if (!option) throw new ActionabilityError('noOption', formatOptions(select))
  return option
}

/** @param {Element} element @returns {element is HTMLInputElement} */
const isToggle = (element) => element instanceof HTMLInputElement && /checkbox|radio/.test(element.type)

/** @param {Element} element @param {string} action @param {string} value */
function checkActionable(element, action, value) {
  if (action !== 'hover' && action !== 'scroll' && isDisabled(element)) throw new ActionabilityError('disabled')
  // A key that targets the page would be delivered to the focused element instead.
  if (action === 'press' && isWholePage(element) && !isWholePage(getFocused() ?? element))
    throw new ActionabilityError('focusElsewhere')
  if (action === 'submit' && !getForm(element)) throw new ActionabilityError('noForm')
  if (action === 'select' && !(element instanceof HTMLSelectElement)) throw new ActionabilityError('notSelect')
  if (action !== 'fill' || element instanceof HTMLSelectElement) return
  if (isToggle(element)) {
    if (value !== 'true' && (value !== 'false' || element.type === 'radio')) throw new ActionabilityError('notText')
  } else if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) {
    if (getRole(element) === 'button') throw new ActionabilityError('notText')
    if (element.readOnly) throw new ActionabilityError('readOnly')
    checkFormat(element.type, value)
  } else if (!isEditable(element)) throw new ActionabilityError('notText')
}

/** The browser silently discards a `value` that is invalid for `type`. @param {string} type @param {string} value */
function checkFormat(type, value) {
  if (!/^(date|time|month|week|number)/.test(type) || value === '') return
  if (Object.assign(document.createElement('input'), { type, value }).value === '')
    throw new ActionabilityError('format', type)
}

/** The URL that the action may navigate to. Reads attributes, because a form's fields can shadow its properties.
 * @param {Element} element @param {string} action */
function getDestination(element, action) {
  if (!['click', 'submit', 'press'].includes(action)) return null
  const activated = action === 'submit' ? getSubmitter(element) : element
  const control = findClosest(activated, (candidate) => candidate.matches('a[href], button, input')) ?? element
  const form = action !== 'click' || isSubmitter(control) ? getForm(control) : null
  const link = action === 'submit' ? null : control.getAttribute('href')
  const url = link ?? (form && (control.getAttribute('formaction') ?? form.getAttribute('action')))
  return url ? (URL.parse(url, document.baseURI)?.href ?? null) : null
}

/** @param {HTMLFormElement} form */
function getFormName(form) {
  const button = getSubmitter(form)
  const name = getCurrentName(form) || form.getAttribute('name') || form.getAttribute('id')
  return name || (button ? getCurrentName(button) : '')
}

/** What the user's approval covers. @param {Element} element @param {string} action @param {string} value */
function getElementInfo(element, action, value) {
  checkActionable(element, action, value)
  const form = action === 'submit' && !isSubmitter(element) && getForm(element)
  const isChoice = element instanceof HTMLSelectElement && (action === 'fill' || action === 'select')
  // A scroll container's text changes as it loads, so it is not used as the name.
  const role = getRole(element) || (action === 'scroll' && value ? 'region' : '')
  return {
    name: isWholePage(element) ? null : (form ? getFormName(form) : getName(element, role)).slice(0, 1000),
    role,
    isSecret: isSecret(element),
    option: isChoice ? findOption(element, value).label : null,
    destination: getDestination(element, action),
    origin: self.origin,
  }
}

/** @param {string} selector */
function findBySelector(selector) {
  try {
    document.createDocumentFragment().querySelector(selector)
  } catch {
    throw new ActionabilityError('badSelector')
  }
  const matches = queryAll(selector)
  const visible = matches.filter((element) => getHitElements(element).length > 0)
  if (visible.length > 1) {
    const examples = visible
      .slice(0, 5)
      .map((element) => describeElement(element, getRole(element) || element.localName, getCurrentName(element)))
    throw new ActionabilityError('ambiguous', `${visible.length} elements, such as ${examples.join('; ')}`)
  }
  if (matches.length > visible.length && visible.length === 0) throw new ActionabilityError('hidden')
  return visible[0]
}

/** @param {Locator} locator */
function findElement(locator) {
  if (locator === 'page') return document.body ?? document.documentElement
  if (locator === 'focus') {
    const element = document.hasFocus() || self === top ? (getFocused() ?? document.documentElement) : null
    return element?.matches('iframe, frame') ? null : element
  }
  return 'ref' in locator ? resolveRef(locator.ref) : findBySelector(locator.selector)
}

/** Null if `locator` matches nothing in this document.
 * @param {number} stepIndex @param {Locator} locator @param {string} action @param {string} value */
function bindTarget(stepIndex, locator, action, value) {
  const element = findElement(locator)
  if (!element) return null
  targets[stepIndex] = { element, action, value, info: getElementInfo(element, action, value) }
  return targets[stepIndex].info
}

/** Throws if the target has changed since `bindTarget`. @param {number} stepIndex */
function verifyTarget(stepIndex) {
  const target = targets[stepIndex]
  const { element, action, value, info } = target
  if (!element.isConnected) throw new ActionabilityError('replaced')
  const current = getElementInfo(element, action, value)
  if (current.name !== info.name) throw new ActionabilityError('renamed', current.name ?? '')
  if (JSON.stringify(current) !== JSON.stringify(info)) throw new ActionabilityError('altered')
  return target
}

/** Null, without scrolling, if the action uses no pointer. @param {number} stepIndex */
function getClickPoint(stepIndex) {
  const { element, action, info } = verifyTarget(stepIndex)
  if (action === 'scroll' || (info.name === null && action === 'press')) return null
  return findClickPoint(element, action === 'click')
}

/** Null if the target is the whole page. @param {number} stepIndex */
function getTargetRect(stepIndex) {
  const { element, info } = targets[stepIndex]
  return info.name === null ? null : (getHitElements(element)[0]?.getBoundingClientRect().toJSON() ?? null)
}
