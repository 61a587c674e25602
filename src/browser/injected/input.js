// The in-page part of each action. Keys, text and clicks are sent over CDP, so their events are trusted.

const INITIAL_EVENTS = ['pointerdown', 'keydown', 'beforeinput']
const FOLLOWING_EVENTS = ['mousedown', 'pointerup', 'mouseup', 'click', 'keypress', 'keyup']

/** @type {{stepIndex: number, result?: 'hit' | ActionabilityError} | undefined} */
let expectedInput

/** @param {Element} element */
const hasFocus = (element) =>
  findClosest(getFocused(), (outer) => outer === element) !== null ||
  (isEditable(element) && !!getFocused()?.contains(element))

/** @param {Event} event @param {number} stepIndex */
function checkEvent(event, stepIndex) {
  try {
    clearLabelCache()
    const { element, info } = verifyTarget(stepIndex)
    if (event instanceof MouseEvent) {
      const hit = getElementAt(event.clientX, event.clientY)
      return isHitOn(hit, element, true) ? 'hit' : new ActionabilityError('moved')
    }
    return info.name === null || hasFocus(element) ? 'hit' : new ActionabilityError('unfocused')
  } catch (error) {
    return error instanceof ActionabilityError ? error : new ActionabilityError('moved')
  }
}

/** @param {Event} event */
function guardEvent(event) {
  if (!expectedInput || !event.isTrusted) return
  if (INITIAL_EVENTS.includes(event.type)) expectedInput.result ??= checkEvent(event, expectedInput.stepIndex)
  if (!(expectedInput.result instanceof ActionabilityError)) return
  event.preventDefault()
  event.stopImmediatePropagation()
}

/** The page can change after the last check, so these listeners run before its own and cancel misdirected input. */
function installInputGuard() {
  if (!canRunScripts()) return
  for (const type of [...INITIAL_EVENTS, ...FOLLOWING_EVENTS]) addEventListener(type, guardEvent, { capture: true })
}

/** @param {number} stepIndex */
function expectInput(stepIndex) {
  verifyTarget(stepIndex)
  // `document.open()` removes every listener.
  installInputGuard()
  expectedInput = { stepIndex }
}

/** Whether the input reached this document. */
function confirmInput() {
  const result = expectedInput?.result
  expectedInput = undefined
  if (result instanceof ActionabilityError) throw result
  return result === 'hit' || !canRunScripts()
}

/** @param {number} stepIndex */
function focusTarget(stepIndex) {
  const { element, info } = verifyTarget(stepIndex)
  if (info.name !== null && !hasFocus(element)) {
    const editor = isEditable(element) ? element.closest('[contenteditable]') : element
    if (editor instanceof HTMLElement || editor instanceof SVGElement) editor.focus()
    if (!hasFocus(element)) throw new ActionabilityError('unfocused')
  }
  expectInput(stepIndex)
}

/** @param {Element} element */
function dispatchChange(element) {
  for (const type of ['input', 'change']) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }))
}

/** For a text field, selects its content and returns true. Sets any other field directly. @param {number} stepIndex */
function beginFill(stepIndex) {
  const { element, value } = verifyTarget(stepIndex)
  if (element instanceof HTMLSelectElement) {
    findOption(element, value).selected = true
    dispatchChange(element)
  } else if (isToggle(element)) {
    if (element.checked !== (value === 'true')) element.click()
  } else if (element instanceof HTMLInputElement && /^(date|time|month|week|color|range)/.test(element.type)) {
    // This bypasses React's setter in the main world, so React treats it as a user's edit.
    element.value = value
    dispatchChange(element)
  } else {
    focusTarget(stepIndex)
    if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) element.select()
    else getSelection()?.selectAllChildren(element)
    return true
  }
  return false
}

/** @param {number} stepIndex */
function submitForm(stepIndex) {
  const { element } = verifyTarget(stepIndex)
  const form = getForm(element)
  const submitter = getSubmitter(element)
  const isValidated = !form?.hasAttribute('novalidate') && !submitter?.formNoValidate
  const invalidField = isValidated && form?.querySelector(':invalid:not(fieldset)')
  if (invalidField && 'validationMessage' in invalidField) {
    const role = getRole(invalidField)
    const label = formatRole(role, getName(invalidField, role))
    throw new ActionabilityError('invalid', `${label}: ${invalidField.validationMessage}`)
  }
  HTMLFormElement.prototype.requestSubmit.call(form, submitter)
}

/** @param {Element} element @param {boolean} isHorizontal */
function canScroll(element, isHorizontal) {
  const style = getComputedStyle(element)
  const range = isHorizontal ? element.scrollWidth - element.clientWidth : element.scrollHeight - element.clientHeight
  // The body's overflow propagates to the viewport if the root's is `visible`.
  if (element === document.body && getComputedStyle(document.documentElement).overflow === 'visible') return false
  return range > 1 && /auto|scroll/.test(isHorizontal ? style.overflowX : style.overflowY)
}

/** Returns the scroll offset and its maximum, in pixels. @param {number} stepIndex */
function scrollTarget(stepIndex) {
  const { element, value, info } = verifyTarget(stepIndex)
  const isHorizontal = value === 'left' || value === 'right'
  const root = document.scrollingElement ?? document.documentElement
  // Many applications scroll a pane, and never the document.
  const isRootFixed = root.scrollHeight <= root.clientHeight + 1
  const start = info.name === null && isRootFixed ? getElementAt(innerWidth / 2, innerHeight / 2) : element
  const pane = findClosest(start, (candidate) => canScroll(candidate, isHorizontal)) ?? root
  const [stepY, stepX, height] = [pane.clientHeight * 0.9, pane.clientWidth * 0.9, pane.scrollHeight]
  const distance = { up: -stepY, down: stepY, top: -height, bottom: height, left: -stepX, right: stepX }[value]
  if (distance === undefined) element.scrollIntoView({ block: 'center', behavior: 'instant' })
  else pane.scrollBy({ [isHorizontal ? 'left' : 'top']: distance, behavior: 'instant' })
  const { scrollLeft, scrollTop, scrollWidth, scrollHeight, clientWidth, clientHeight } = pane
  const position = isHorizontal ? [scrollLeft, scrollWidth - clientWidth] : [scrollTop, scrollHeight - clientHeight]
  return position.map(Math.round)
}
