// Background jobs in the host's registry.

import type { JobOutcome, Jobs, WatchId } from '#generated'
import type { Context, JobHandle } from '../host/types.js'
import type { Channel } from '../rpc/channel.js'
import { runAsCaller } from './tools.js'

interface Job {
  handle: JobHandle
  owner: string | undefined
  resolve: (outcome: JobOutcome) => void
}

/** `jobs.wait` requires a timeout. This wait resolves in the same tick. */
const WAIT_TIMEOUT_MS = 60_000
/** The longest timeout that `jobs.wait` accepts. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1

export function createJobsAdapter(root: Context, engine: Channel): Jobs {
  const runningJobs = new Map<WatchId, Job>()
  const subscriptions = new Map<WatchId, () => void>()
  const waiters = new Map<WatchId, AbortController>()
  return {
    startJob: (watch, call, kind, label) =>
      runAsCaller(root, call, ({ agent, callId, rootCallId, signal }) => {
        signal.throwIfAborted()
        return root.jobs.start({
          kind,
          label,
          owner: agent?.id,
          toolCall: { callId, rootCallId },
          run: (handle) => ({
            cancel: (reason) => engine.sendEvent({ type: 'jobCancelled', watch, reason: reason ?? null }),
            done: new Promise((resolve) => runningJobs.set(watch, { handle, owner: agent?.id, resolve })),
          }),
        })
      }),
    readJob(session, job, offset) {
      const { label, status, detail = null, startedAt, output } = root.jobs.get(job, session)
      const { chunks, next, lossy } = root.jobs.readAt(job, offset, session)
      const normalized = chunks.map(({ text, channel = 'stdout', gapBefore = false }) => ({ text, channel, gapBefore }))
      const { spillPaths = [] } = output
      return { label, status, detail, startedAt, chunks: normalized, next, lossy, spillPaths }
    },
    subscribeJob(watch, owner, job) {
      const unsubscribe = root.jobs.events.subscribe({ owner }, (event) => {
        if ((event.id ?? event.job?.id) === job) engine.sendEvent({ type: 'jobChanged', watch })
      })
      subscriptions.set(watch, unsubscribe)
    },
    unsubscribeJob(watch) {
      subscriptions.get(watch)?.()
      subscriptions.delete(watch)
    },
    async waitForJob(key, owner, job) {
      const controller = new AbortController()
      waiters.set(key, controller)
      try {
        for (;;) {
          const { status } = await root.jobs.wait(job, MAX_TIMEOUT_MS, owner, controller.signal)
          if (status !== 'running' && status !== 'stopping') return true
        }
      } catch (error) {
        if (controller.signal.aborted) return false
        throw error
      } finally {
        waiters.delete(key)
      }
    },
    cancelJobWait: (key) => waiters.get(key)?.abort(),
    appendToJob(watch, text, gapBefore) {
      runningJobs.get(watch)?.handle.append(text, gapBefore ? { gapBefore } : {})
    },
    async completeJob(watch, outcome, silently) {
      const job = runningJobs.get(watch)
      if (!job) return
      runningJobs.delete(watch)
      // The host sends no completion notice for a job that has a waiter.
      job.resolve(outcome)
      if (silently) await root.jobs.wait(job.handle.id, WAIT_TIMEOUT_MS, job.owner)
    },
  }
}
