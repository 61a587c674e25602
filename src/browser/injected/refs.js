// A ref identifies one element while its role and name are unchanged. No number is used twice in a session.

/** @type {Map<number, WeakRef<Element>>} */
const elementsByRef = new Map()
/** @type {WeakMap<Element, {ref: number, role: string, name: string}>} */
const refsByElement = new WeakMap()
/** @type {FinalizationRegistry<number>} */
const refFinalizer = new FinalizationRegistry((ref) => elementsByRef.delete(ref))

let nextRef = 0

/** @param {Element} element @param {string} role @param {string} name */
function getRef(element, role, name) {
  const entry = refsByElement.get(element)
  if (entry?.role === role && entry.name === name) return entry.ref
  if (entry) elementsByRef.delete(entry.ref)
  const ref = nextRef++
  refsByElement.set(element, { ref, role, name })
  elementsByRef.set(ref, new WeakRef(element))
  refFinalizer.register(element, ref)
  return ref
}

/** @param {number} ref */
function resolveRef(ref) {
  const element = elementsByRef.get(ref)?.deref()
  const entry = element?.isConnected && refsByElement.get(element)
  return entry && entry.name === getName(element, entry.role) ? element : undefined
}
