// The document as lines of text, indented by one space for each container.

const MAX_CHARACTERS = 8_000_000
const MAX_ELEMENTS = 500_000
const CONTROL_ROLES = toSet(
  'link button checkbox radio switch option tab menuitem menuitemcheckbox menuitemradio treeitem progressbar meter',
)
const CELL_ROLES = toSet('cell gridcell columnheader rowheader')
const CONTROL_SELECTOR = 'a[href], button, input, select, textarea, iframe, [role]:not(svg, img)'

/** @typedef {{visible: boolean, pointer: boolean, style?: CSSStyleDeclaration}} StyleContext */

/** @param {Element} element */
const isExcluded = (element) =>
  element.localName === 'noscript' ||
  (element.hasAttributes() && element.matches('[aria-hidden=true], [inert], [hidden=until-found]'))

/** @param {Element} element @param {CSSStyleDeclaration} style */
const isScrollContainer = (element, style) =>
  /auto|scroll/.test(style.overflowY) && element.scrollHeight > element.clientHeight + 1 && element !== document.body

class OutlineBuilder {
  /** @type {string[]} */
  lines = []
  line = ''
  depth = 0
  /** True inside a row or a heading, which stays on one line even if it contains blocks. */
  isOneLine = false
  isInLabel = false
  characterCount = 0
  elementCount = 0

  get isFull() {
    return this.characterCount > MAX_CHARACTERS || this.elementCount > MAX_ELEMENTS
  }

  endLine() {
    const text = this.line && collapseWhitespace(this.line)
    if (text) this.lines.push(' '.repeat(this.depth) + text)
    this.line = ''
  }

  breakLine() {
    if (this.isOneLine) this.line += ' '
    else this.endLine()
  }

  /** @param {string} text @param {StyleContext} parent */
  appendText(text, parent) {
    if (!parent.visible || this.isInLabel) return
    this.characterCount += text.length
    const isPreformatted = text.includes('\n') && parent.style?.whiteSpace.startsWith('pre')
    for (const [index, part] of (isPreformatted ? text.split('\n') : [text]).entries()) {
      if (index > 0) this.breakLine()
      this.line += part.slice(0, MAX_CHARACTERS)
    }
  }

  /** @param {Element} element @param {StyleContext} context */
  visitChildren(element, context) {
    const isCollapsed = element instanceof HTMLDetailsElement && !element.open
    forEachChild(element, (child) => {
      if (this.isFull || (isCollapsed && child.nodeName !== 'SUMMARY')) return
      if (child.nodeType === Node.TEXT_NODE) this.appendText(/** @type {Text} */ (child).data, context)
      else if (child.nodeType === Node.ELEMENT_NODE) this.visitElement(/** @type {Element} */ (child), context)
    })
  }

  /** @param {Element} element @param {StyleContext} parent */
  visitElement(element, parent) {
    this.elementCount++
    const style = getComputedStyle(element)
    const { display } = style
    if (display === 'none' || isExcluded(element)) return
    const context = { visible: style.visibility === 'visible', pointer: style.cursor === 'pointer', style }
    const role = context.visible ? getRole(element) : ''
    const isBlock = !(display.startsWith('inline') || display === 'contents') || element.localName === 'br'
    const isClickable = context.visible && ((context.pointer && !parent.pointer) || element.hasAttribute('onclick'))
    if (isBlock) this.breakLine()
    if (CONTROL_ROLES.has(role) || FIELD_ROLES.has(role)) this.visitControl(element, role, context)
    else if (CONTAINER_ROLES.has(role)) this.visitContainer(element, role, context)
    else if (element instanceof HTMLLabelElement && element.control) this.visitLabel(element, element.control, context)
    else if (role === 'row' || role === 'heading' || CELL_ROLES.has(role))
      this.visitSingleLine(element, role, isClickable, context)
    else if (isClickable) this.visitControl(element, role || 'clickable', context)
    else if (role === 'img') this.visitImage(element)
    else if (isBlock && isScrollContainer(element, style)) this.visitContainer(element, 'region', context)
    else this.visitChildren(element, context)
    if (isBlock) this.breakLine()
  }

  /** @param {Element} element @param {string} role @param {StyleContext} context */
  visitControl(element, role, context) {
    const name = getName(element, role)
    this.line += ` ${describeElement(element, role, name)} `
    const hasMoreContent =
      name.length > MAX_NAME_LENGTH || (element.firstElementChild && element.querySelector(CONTROL_SELECTOR))
    if (hasMoreContent && !element.matches('select, textarea')) this.visitChildren(element, context)
  }

  /** @param {Element} element */
  visitImage(element) {
    const name = getName(element, 'img')
    if (name) this.line += ` ${formatRole('img', name)} `
  }

  /** Omits text that is already the name of `control`. A hidden checkbox or radio is listed at its visible label.
   * @param {HTMLLabelElement} label @param {HTMLElement} control @param {StyleContext} context */
  visitLabel(label, control, context) {
    if (context.visible && !isVisible(control) && control.matches('[type=checkbox], [type=radio]')) {
      this.visitControl(control, getRole(control), context)
    }
    const wasInLabel = this.isInLabel
    this.isInLabel = !control.matches('[aria-label], [aria-labelledby], output')
    this.visitChildren(label, context)
    this.isInLabel = wasInLabel
  }

  /** @param {Element} element @param {string} role @param {boolean} isClickable @param {StyleContext} context */
  visitSingleLine(element, role, isClickable, context) {
    const [isCell, wasOneLine] = [CELL_ROLES.has(role), this.isOneLine]
    const ref = isClickable ? ` [e${getRef(element, role, getName(element, role))}]` : ''
    if (isCell) this.line += `${element.previousElementSibling ? ' |' : ''}${ref} `
    else this.line += ` ${role}${ref}: `
    this.isOneLine = true
    this.visitChildren(element, context)
    this.isOneLine = wasOneLine
  }

  /** @param {Element} element @param {string} role @param {StyleContext & {style: CSSStyleDeclaration}} context */
  visitContainer(element, role, context) {
    this.endLine()
    const [name, isScrollable] = [getName(element, role), isScrollContainer(element, context.style)]
    const ref = role === 'form' || isScrollable ? ` [e${getRef(element, role, name)}]` : ''
    this.line = `${formatRole(role, name)}${ref}${isScrollable ? ' scrollable' : ''}:`
    this.endLine()
    const [start, wasOneLine] = [this.lines.length, this.isOneLine]
    this.depth++
    this.isOneLine = false
    // Page text cannot forge this marker, because `collapseWhitespace` removes control characters.
    if (role === 'iframe') this.lines.push(`${' '.repeat(this.depth)}\u0001${frameIds.get(element) ?? ''}`)
    else this.visitChildren(element, context)
    this.endLine()
    this.depth--
    this.isOneLine = wasOneLine
    if (this.lines.length === start) this.lines.pop()
  }
}

function buildOutline() {
  const builder = new OutlineBuilder()
  // Everything outside a modal dialog is inert.
  const root = [...document.querySelectorAll('dialog:modal')].at(-1) ?? document.documentElement
  if (root) builder.visitElement(root, { visible: true, pointer: false })
  if (!/^text|xml|json/.test(document.contentType)) builder.line = formatRole('document', document.contentType)
  builder.endLine()
  return { text: builder.lines.join('\n'), isTruncated: builder.isFull }
}
