// Reads the deliveries of events out of model requests.

const parseDeliveries = ({ text }) =>
  [...text.matchAll(/^event_json: (.*)$/gm)].flatMap(([, json]) => JSON.parse(json).deliveries)

/** Every delivery that the session's model has received so far. */
export const getDeliveries = (session) => session.requests.flatMap(parseDeliveries)

/** Resolves to all of the session's deliveries, once there are at least `count`. */
export async function waitForDeliveries(session, count = 1) {
  const hasAll = () => getDeliveries(session).length >= count
  if (!hasAll()) await session.waitForRequest(hasAll)
  return getDeliveries(session)
}

/** Calls `relay_register_waits`, and throws if it fails. Resolves to the result's `waits`. */
export async function registerWaits(session, ...waits) {
  const { text, isError } = await session.callToolDetailed('relay_register_waits', { waits })
  if (isError) throw new Error(text)
  return JSON.parse(text).waits
}
