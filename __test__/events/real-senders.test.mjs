// Real Gitea and Alertmanager wake a daemon, whose sources have only a `kind` and a `secret`.
import assert from 'node:assert/strict'
import { after, before, test } from 'node:test'
import { runCli } from '../../scripts/harness/clients/cli.mjs'
import { getDeliveries } from '../../scripts/harness/clients/deliveries.mjs'
import { startDaemon } from '../../scripts/harness/host/daemon.mjs'
import { waitUntil } from '../../scripts/harness/index.mjs'
import { startAlertmanager } from '../../scripts/harness/senders/alertmanager.mjs'
import { startGitea } from '../../scripts/harness/senders/gitea.mjs'
import { findFreePort } from '../../scripts/harness/util/ports.mjs'

const SOURCES = {
  git: { kind: 'github', secret: 'the-secret-of-gitea' },
  alerts: { kind: 'alertmanager', secret: 'the-secret-of-alertmanager' },
}

let host
let session
let eventsUrl
const servers = {}

before(async () => {
  const ingressListen = `127.0.0.1:${await findFreePort()}`
  eventsUrl = `http://${ingressListen}/api/relay/events`
  const waits = [{ expected_event: 'git.*' }, { expected_event: 'alerts.*' }]
  const patch = [{ id: 'dsh-watch-events', config: { ingressListen, sources: SOURCES, waits } }]
  ;({ host, session } = await startDaemon({ brief: 'Triage.' }, { patch, config: { maxConsecutiveWakes: 99 } }))
})

after(() => Promise.all(Object.values(servers).map((server) => server.stop())))

/** Resolves to the deliveries of `source`, once there are at least `count`. */
function waitForSourceDeliveries(source, count) {
  return waitUntil(() => {
    const deliveries = getDeliveries(session).filter((delivery) => delivery.source === source)
    return deliveries.length >= count && deliveries
  }).catch(() => assert.fail(`Event ${count} of ${source} was not delivered. The host's stderr:\n${host.getStderr()}`))
}

test('an alert that fires, resolves and fires again wakes the daemon each time, with no call by the model', async () => {
  servers.alertmanager = await startAlertmanager(`${eventsUrl}/alerts`, SOURCES.alerts.secret)
  const startsAt = new Date(Date.now() - 60_000)
  const alert = {
    labels: { alertname: 'DiskFull', severity: 'page', instance: 'db-1' },
    annotations: { summary: 'The disk is 97% full' },
    startsAt,
  }
  for (const [index, status] of ['firing', 'resolved', 'firing'].entries()) {
    await servers.alertmanager.postAlert(status === 'resolved' ? { ...alert, endsAt: new Date() } : alert)
    const { type, summary } = (await waitForSourceDeliveries('alerts', index + 1))[index]
    assert.equal(type, `alerts.${status}`)
    assert.match(summary, new RegExp(`${status}.*DiskFull.*page.*db-1.*The disk is 97% full`))
  }
  assert.ok(session.requests.every(({ callId }) => callId === undefined))
})

/** Creates a repository in Gitea, with one webhook to the source `git`. */
async function createRepository(name, events, hookConfig) {
  servers.gitea ??= await startGitea()
  const repository = await servers.gitea.callApi('user/repos', { name })
  const config = { url: `${eventsUrl}/git`, content_type: 'json', secret: SOURCES.git.secret, ...hookConfig }
  await servers.gitea.callApi(`repos/${repository.full_name}/hooks`, { type: 'gitea', active: true, events, config })
  return repository
}

const openIssue = (repository, title) => servers.gitea.callApi(`repos/${repository.full_name}/issues`, { title })

test("Gitea's push and issue wake the daemon", async () => {
  const repository = await createRepository('app', ['push', 'issues'])
  const commit = await servers.gitea.pushCommit(repository, 'Add the login form')
  const [push] = await waitForSourceDeliveries('git', 1)
  assert.equal(push.type, 'git.push')
  assert.match(push.summary, new RegExp(`refs/heads/main.*${commit}, message: Add the login form`))

  const issue = await openIssue(repository, 'Login fails')
  const [, opened] = await waitForSourceDeliveries('git', 2)
  assert.equal(opened.type, 'git.issues.opened')
  assert.ok(opened.summary.includes(issue.title) && opened.summary.includes(issue.html_url), opened.summary)
})

test('a Gitea webhook with a wrong secret shows in status', async () => {
  await openIssue(await createRepository('outdated', ['issues'], { secret: 'an-outdated-secret' }), 'Refused')
  const rejections = await waitUntil(async () => {
    const { json } = await runCli(host, ['status', '--profile', 'daemon', '--json'])
    return json.rejections.length > 0 && json.rejections
  })
  assert.deepEqual(
    rejections.map(({ source, cause, count }) => [source, cause, count]),
    [['git', 'wrong_signature', 1]],
  )
})

test("Gitea's form encoding is accepted, although it signs only the field `payload`", async () => {
  const issue = await openIssue(await createRepository('form', ['issues'], { content_type: 'form' }), '登录 & 100% CPU')
  const [, , { summary }] = await waitForSourceDeliveries('git', 3)
  assert.ok(summary.includes(issue.title), summary)
})
