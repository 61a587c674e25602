// The methods that Rust calls in each document. They run in an isolated world, which the page's scripts cannot modify.

const getTitle = () => document.title.slice(0, 1000)

function getPageSize() {
  const root = document.scrollingElement ?? document.documentElement
  return [Math.max(root.scrollWidth, innerWidth), Math.max(root.scrollHeight, innerHeight)]
}

/** @type {Record<string, (...args: never[]) => unknown>} */
const methods = {
  beginFill,
  bindTarget,
  buildOutline,
  confirmInput,
  expectInput,
  focusTarget,
  getClickPoint,
  getPageSize,
  getTargetRect,
  getTitle,
  mapClickPointToParent,
  mapRectToParent,
  scrollTarget,
  submitForm,
}

/** @param {string} method @param {never[]} args @param {number} minRef */
function callMethod(method, args, minRef) {
  nextRef = Math.max(nextRef, minRef)
  try {
    return { outcome: { Ok: methods[method](...args) ?? null }, nextRef }
  } catch (error) {
    if (!(error instanceof ActionabilityError)) throw error
    return { outcome: { Err: { ...error } }, nextRef }
  } finally {
    clearLabelCache()
  }
}

collectClosedRoots()
trackRevealedSecrets()
installInputGuard()
Object.assign(globalThis, { dshWatch: { callMethod, registerFrame } })
