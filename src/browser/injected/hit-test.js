// Finds a point at which an element receives pointer events.

/** @typedef {{x: number, y: number, width: number, height: number}} Rect */
/** @typedef {{x: number, y: number}} ClickPoint */

/** Fractions of a box's width and height. The centre is first, but a floating label or an icon may cover it. */
const SAMPLE_POINTS = [0.5, 0.2, 0.8].flatMap((yRatio) => [0.5, 0.15, 0.85].map((xRatio) => [xRatio, yRatio]))
const INTERACTIVE_SELECTOR = 'a[href], button, input, select, textarea, iframe, [role=button], [role=link]'

/** @param {Element} element */
const getRects = (element) =>
  isVisible(element) ? [...element.getClientRects()].filter(({ width, height }) => width > 1 && height > 1) : []

/** The visible elements that receive clicks for `element`: itself (its children if it has no box) and its labels.
 * @param {Element} element */
function getHitElements(element) {
  const candidates = getRects(element).length > 0 ? [element] : [...element.querySelectorAll(':scope > *')]
  return [...candidates, ...getLabels(element)].filter((hitElement) => getRects(hitElement).length > 0)
}

/** Whether input on `hit` is delivered to `element`. A click must not activate an interactive descendant instead.
 * @param {Element | null} hit @param {Element} element @param {boolean} isClick */
function isHitOn(hit, element, isClick) {
  const receivers = [element, ...getLabels(element)]
  const ownControl = element instanceof HTMLLabelElement ? element.control : null
  const isOtherControl = (/** @type {Element} */ inner) => inner !== ownControl && inner.matches(INTERACTIVE_SELECTOR)
  const hasNodes = (/** @type {Element} */ slot) => slot instanceof HTMLSlotElement && slot.assignedNodes().length > 0
  // A hit test on slotted text returns the shadow host.
  if (hit && getShadowRoot(hit)?.contains(element) && [...element.querySelectorAll('slot')].some(hasNodes)) return true
  const first = findClosest(hit, (inner) => receivers.includes(inner) || (isClick && isOtherControl(inner)))
  return first !== null && receivers.includes(first)
}

/** @param {Element | null} occluder */
function createCoveredError(occluder) {
  if (!occluder) return new ActionabilityError('hidden')
  const role = getRole(occluder)
  return new ActionabilityError('covered', formatRole(role || occluder.localName, getName(occluder, role)))
}

/** @param {Element} hitElement @param {(hit: Element | null) => boolean} isTarget */
function findUncoveredPoint(hitElement, isTarget) {
  let occluder = null
  for (const { left, top, right, bottom } of getRects(hitElement)) {
    const [x, y] = [Math.max(left, 0), Math.max(top, 0)]
    const [width, height] = [Math.min(right, innerWidth) - x, Math.min(bottom, innerHeight) - y]
    for (const [xRatio, yRatio] of width > 0 && height > 0 ? SAMPLE_POINTS : []) {
      const point = { x: x + width * xRatio, y: y + height * yRatio }
      const hit = getElementAt(point.x, point.y)
      if (isTarget(hit)) return point
      occluder ??= hit
    }
  }
  return createCoveredError(occluder)
}

/** Scrolls `element` into view if necessary. @param {Element} element @param {boolean} isClick */
function findClickPoint(element, isClick) {
  let firstError
  for (const block of /** @type {const} */ (['nearest', 'center'])) {
    for (const hitElement of getHitElements(element).slice(0, 5)) {
      if (element !== document.body) hitElement.scrollIntoView({ block, inline: block, behavior: 'instant' })
      const point = findUncoveredPoint(hitElement, (hit) => isHitOn(hit, element, isClick))
      if (!(point instanceof ActionabilityError)) return point
      firstError ??= point
    }
  }
  throw firstError ?? new ActionabilityError('hidden')
}

/** @param {string} frameId */
function requireFrameOwner(frameId) {
  const owner = getFrameOwner(frameId)
  if (!(owner instanceof HTMLElement) || !owner.isConnected) throw new ActionabilityError('replaced')
  return owner
}

/** Maps a child frame's coordinates to this document's. @param {string} frameId @param {Rect} inner @returns {Rect} */
function mapRectToParent(frameId, { x, y, width, height }) {
  const owner = requireFrameOwner(frameId)
  const [frame, style] = [owner.getBoundingClientRect(), getComputedStyle(owner)]
  const scale = frame.width / owner.offsetWidth || 1
  return {
    x: frame.left + (owner.clientLeft + Number.parseFloat(style.paddingLeft) + x) * scale,
    y: frame.top + (owner.clientTop + Number.parseFloat(style.paddingTop) + y) * scale,
    width: width * scale,
    height: height * scale,
  }
}

/** Throws if the point is covered. @param {string} frameId @param {ClickPoint} inner @returns {ClickPoint} */
function mapClickPointToParent(frameId, inner) {
  const owner = requireFrameOwner(frameId)
  const mapPoint = () => mapRectToParent(frameId, { ...inner, width: 0, height: 0 })
  let point = mapPoint()
  if (getElementAt(point.x, point.y) !== owner) {
    owner.scrollIntoView({ block: 'nearest', behavior: 'instant' })
    scrollBy({ top: mapPoint().y - innerHeight / 2, behavior: 'instant' })
    point = mapPoint()
  }
  const hit = getElementAt(point.x, point.y)
  if (hit !== owner) throw createCoveredError(hit)
  return point
}
