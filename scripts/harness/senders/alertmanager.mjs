// A real Alertmanager on loopback, with no cluster port.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { ensureAlertmanager } from '../../setup/alertmanager.mjs'
import { findFreePort } from '../util/ports.mjs'
import { createTempDirectory } from '../util/scratch.mjs'
import { postJson, startServerProcess } from './server-process.mjs'

/** Starts an Alertmanager that sends each alert to `webhookUrl` at once, with `secret` as its bearer token. */
export async function startAlertmanager(webhookUrl, secret) {
  const directory = createTempDirectory('alertmanager')
  const webhook = { url: webhookUrl, http_config: { authorization: { credentials: secret } } }
  const config = {
    route: { receiver: 'agent', group_by: ['alertname'], group_wait: '0s', group_interval: '200ms' },
    receivers: [{ name: 'agent', webhook_configs: [webhook] }],
  }
  writeFileSync(join(directory, 'config.yml'), JSON.stringify(config))
  const address = `127.0.0.1:${await findFreePort()}`
  const args = [
    '--config.file=config.yml',
    '--storage.path=data',
    `--web.listen-address=${address}`,
    `--web.external-url=http://${address}`,
    '--cluster.listen-address=',
  ]
  const stop = await startServerProcess([...ensureAlertmanager(), ...args], directory, `http://${address}/-/ready`)
  return {
    stop,
    /** Reports an alert as Prometheus does. One whose `endsAt` is past is resolved. */
    postAlert: (alert) => postJson(`http://${address}/api/v2/alerts`, [alert]),
  }
}
