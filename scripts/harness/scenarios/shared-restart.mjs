import { after, before, describe, test } from 'node:test'
import { startHost } from '../host/host.mjs'

/**
 * Defines a suite whose tests share one restart of a web host. Each test is an async generator that receives the first
 * host. Its first `yield` waits until that host has stopped, and its second evaluates to the next host on the same home.
 * In each phase the tests run one at a time, in order. They share the workspace, so they must use distinct file names.
 * @param {string} name
 * @param {(host: object) => Promise<unknown>} stopHost
 * @param {Record<string, (firstHost: object) => AsyncGenerator>} testsByName
 */
export function describeSharedRestart(name, stopHost, testsByName) {
  describe(name, () => {
    const generators = new Map()
    const errors = new Map()
    let nextHost

    async function runPhase() {
      for (const [testName, generator] of generators)
        await generator.next().catch((error) => errors.set(testName, error))
    }

    before(async () => {
      const first = await startHost({ profile: 'web' })
      for (const [testName, runTest] of Object.entries(testsByName)) generators.set(testName, runTest(first))
      await runPhase()
      await stopHost(first)
      await runPhase()
      nextHost = await startHost({ profile: 'web', root: first.root })
    })
    after(() => nextHost?.stop())

    for (const testName of Object.keys(testsByName)) {
      test(testName, async () => {
        if (errors.has(testName)) throw errors.get(testName)
        const { done } = await generators.get(testName).next(nextHost)
        if (!done) throw new Error('The test has more than two `yield` expressions.')
      })
    }
  })
}
