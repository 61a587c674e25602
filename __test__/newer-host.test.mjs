// The shim's paths for dsh 0.2.2, on the pinned host with that version's API simulated.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { parseNoticeLines, waitForNotice } from '../scripts/harness/clients/notices.mjs'
import { startHost, waitUntil } from '../scripts/harness/index.mjs'
import { getPluginUrl } from './plugins/index.mjs'

const autoArm = ['echo allowed', 'echo guarded'].map((command) => ({ source: 'command', command }))

for (const [hasPipeline, preset] of [
  [true, 'ptc'],
  [false, 'standard'],
]) {
  test(`${hasPipeline ? 'with' : 'without'} the pipeline module, ${preset} arms watches and applies guards`, async () => {
    const plugins = [getPluginUrl('policy'), { path: getPluginUrl('newer-api'), config: { hasPipeline } }]
    await using host = await startHost({ profile: 'web', config: { autoArm }, plugins })
    const session = await host.createSession({ preset })
    assert.deepEqual(parseNoticeLines(await waitForNotice(session, 'code 0')), ['allowed'])
    await waitUntil(() => host.getStderr().includes('was not armed: denied by the guard'))
    assert.doesNotMatch(host.getStderr(), /lacks|newer-api/)
  })
}
