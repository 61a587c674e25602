// The owner element of each child frame, by its CDP frame id.

/** @type {WeakMap<Element, string>} */
const frameIds = new WeakMap()
/** @type {Map<string, WeakRef<Element>>} */
const frameOwners = new Map()

/** @param {Element} owner @param {string} frameId */
function registerFrame(owner, frameId) {
  for (const [id, reference] of frameOwners) if (!reference.deref()?.isConnected) frameOwners.delete(id)
  frameIds.set(owner, frameId)
  frameOwners.set(frameId, new WeakRef(owner))
}

/** @param {string} frameId */
const getFrameOwner = (frameId) => frameOwners.get(frameId)?.deref()
