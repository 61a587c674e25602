// Detects when a page has finished reacting to an action. It runs in the main world, the only one that sees its timers.
// A page that modifies it can change only the duration of the wait.

/** A timer with a longer delay is more likely to be a poll or a toast's dismissal than a reaction. */
const MAX_REACTION_DELAY_MS = 1200
/** A chain of timers or mutations that lasts longer is treated as background activity. */
const MAX_LOOP_DURATION_MS = 1000
const TICK_MS = 10
const MAX_TIMER_LOOPS = 500

const getTimeMs = performance.now.bind(performance)
const nativeTimeout = setTimeout.bind(window)

/** @type {Set<number>} The timers that the action set. */
const pendingTimers = new Set()
/** @type {Map<string, {startedAt: number, lastAt: number, isBackground: boolean}>} By delay and source. */
const timerLoops = new Map()
/** Initially true, because loading a new document counts as a reaction. */
let isActing = true
let isInBackgroundTimer = false

/** @param {() => void} callback @param {number} delay */
function isReaction(callback, delay) {
  if (delay > MAX_REACTION_DELAY_MS) return false
  if (isActing && window.event instanceof UIEvent) return true
  const signature = `${delay} ${Function.prototype.toString.call(callback).slice(0, 200)}`
  const previous = timerLoops.get(signature)
  const isContinuing = previous && getTimeMs() - previous.lastAt < delay + MAX_LOOP_DURATION_MS
  const loop = isContinuing ? previous : { startedAt: getTimeMs(), lastAt: 0, isBackground: false }
  loop.lastAt = getTimeMs()
  loop.isBackground ||= !isActing || isInBackgroundTimer || getTimeMs() - loop.startedAt > MAX_LOOP_DURATION_MS
  if (timerLoops.size > MAX_TIMER_LOOPS) timerLoops.clear()
  timerLoops.set(signature, loop)
  return !loop.isBackground
}

/** @param {object} owner @param {string} name @param {(native: Function, self: unknown, args: unknown[]) => unknown} apply */
function wrapMethod(owner, name, apply) {
  Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), { apply }))
}

for (const name of ['setTimeout', 'setInterval']) {
  wrapMethod(window, name, (native, self, [callback, delay, ...rest]) => {
    if (typeof callback !== 'function') return Reflect.apply(native, self, [callback, delay, ...rest])
    const startedAt = getTimeMs()
    /** @this {unknown} @param {unknown[]} args */
    function runCallback(...args) {
      isInBackgroundTimer = !pendingTimers.has(id)
      if (name === 'setTimeout' || getTimeMs() - startedAt > MAX_LOOP_DURATION_MS) pendingTimers.delete(id)
      try {
        Reflect.apply(/** @type {Function} */ (callback), this, args)
      } finally {
        isInBackgroundTimer = false
      }
    }
    /** @type {number} */
    const id = Reflect.apply(native, self, [runCallback, delay, ...rest])
    if (isReaction(/** @type {() => void} */ (callback), Number(delay) || 0)) pendingTimers.add(id)
    return id
  })
}

for (const name of ['clearTimeout', 'clearInterval']) {
  wrapMethod(window, name, (native, self, args) => {
    pendingTimers.delete(Number(args[0]))
    return Reflect.apply(native, self, args)
  })
}

// Worlds share only nodes, and an event retargets a node in a closed root, so `marker` is sent before it is appended.
wrapMethod(Element.prototype, 'attachShadow', (native, self, args) => {
  /** @type {ShadowRoot} */
  const root = Reflect.apply(native, self, args)
  if (root.mode === 'closed') {
    const marker = document.createElement('span')
    dispatchEvent(new FocusEvent('dsh-watch-root', { relatedTarget: marker }))
    root.append(marker)
    dispatchEvent(new FocusEvent('dsh-watch-root'))
    marker.remove()
  }
  return root
})

/** @param {Animation} animation */
function isEndingSoon(animation) {
  const isCosmetic = animation instanceof CSSTransition && /color|shadow|outline/.test(animation.transitionProperty)
  const remainingMs = Number(animation.effect?.getComputedTiming().endTime) - Number(animation.currentTime)
  return animation.playState === 'running' && !isCosmetic && remainingMs <= MAX_REACTION_DELAY_MS
}

function beginAction() {
  isActing = true
  pendingTimers.clear()
  for (const [signature, { isBackground }] of timerLoops) if (!isBackground) timerLoops.delete(signature)
}

function endAction() {
  isActing = false
  pendingTimers.clear()
}

/** Resolves to true after `idleMs` without activity, or to false if mutations outlast `MAX_LOOP_DURATION_MS`.
 * @param {number} idleMs */
async function waitForIdle(idleMs) {
  if (matchMedia('(scripting: none)').matches) return true
  // Counted in ticks, so that one long task does not count as idle time.
  let [idleTicks, busyAt] = [0, getTimeMs()]
  const observer = new MutationObserver(() => {
    idleTicks = 0
  })
  observer.observe(document, { subtree: true, childList: true, characterData: true, attributes: true })
  while (isActing && idleTicks * TICK_MS < idleMs && getTimeMs() - busyAt < MAX_LOOP_DURATION_MS + idleMs) {
    await new Promise((resolve) => nativeTimeout(resolve, TICK_MS))
    idleTicks++
    if (pendingTimers.size > 0 || document.getAnimations().some(isEndingSoon)) [idleTicks, busyAt] = [0, getTimeMs()]
  }
  observer.disconnect()
  return idleTicks * TICK_MS >= idleMs
}

const activityApi = { beginAction, endAction, waitForIdle }
Object.defineProperty(window, Symbol.for('dsh-watch'), { value: activityApi, configurable: true })
