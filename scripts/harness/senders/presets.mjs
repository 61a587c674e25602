// What the sender of each `kind` posts. Where its maker has a small SDK, the SDK signs or verifies the request.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { LinearWebhookClient } from '@linear/sdk/webhooks'
import { sign as signGithubBody } from '@octokit/webhooks-methods'
import '@shopify/shopify-api/adapters/web-api'
import { ApiVersion, LogSeverity, shopifyApi } from '@shopify/shopify-api'
import { CloudEvent, HTTP } from 'cloudevents'
import Stripe from 'stripe'
import { Webhook } from 'svix'
import { computeHmac, encryptForFeishu, signFeishuBody, signSlackBody } from './signatures.mjs'

const START_TIME_MS = Date.now()

const getUnixSeconds = () => Math.floor(Date.now() / 1000)

const createJsonRequest = (body, headers) => ({ body, headers: { 'content-type': 'application/json', ...headers } })

async function createGithubRequest(secret, event, deliveryId, payload) {
  const body = JSON.stringify(payload)
  return createJsonRequest(body, {
    'x-github-event': event,
    'x-github-delivery': deliveryId,
    'x-hub-signature-256': await signGithubBody(secret, body),
  })
}

/** `prefix` is that of the header names: `webhook` or `svix`. */
export function createStandardRequest(secret, prefix, id, payload) {
  const [body, timestamp] = [JSON.stringify(payload), getUnixSeconds()]
  return createJsonRequest(body, {
    [`${prefix}-id`]: id,
    [`${prefix}-timestamp`]: String(timestamp),
    [`${prefix}-signature`]: new Webhook(secret).sign(id, new Date(timestamp * 1000), body),
  })
}

function createGiteeRequest(secret, timestamp, payload, headers) {
  const sign = computeHmac(secret, `${timestamp}\n${secret}`, 'base64')
  return createJsonRequest(JSON.stringify({ ...payload, password: '', sign, timestamp: String(timestamp) }), {
    'x-gitee-token': sign,
    'x-gitee-timestamp': String(timestamp),
    ...headers,
  })
}

function createSlackRequest(secret, payload, headers) {
  const [body, timestamp] = [JSON.stringify({ token: 'legacy-token', ...payload }), String(getUnixSeconds())]
  const signature = signSlackBody(secret, timestamp, body)
  return createJsonRequest(body, { 'x-slack-request-timestamp': timestamp, 'x-slack-signature': signature, ...headers })
}

const createFeishuBody = (key, payload) => JSON.stringify({ encrypt: encryptForFeishu(key, JSON.stringify(payload)) })

export function createAlertBody(diskId) {
  const labels = { alertname: 'DiskFull', severity: 'page' }
  const alerts = [{ status: 'firing', labels, annotations: { summary: `Disk ${diskId} is full` } }]
  return JSON.stringify({ receiver: 'agent', status: 'firing', alerts, groupKey: '{}:{alertname="DiskFull"}' })
}

/**
 * @typedef {{headers: object, body?: string, method?: string}} Request
 * @typedef {object} Preset
 * @property {string} type the type of its events, after `<name>.`
 * @property {(number: number) => RegExp} getSummaryPattern what the summary of event `number` must tell the model
 * @property {(secret: string, number: number, isResend: boolean) => Request | Promise<Request>} createRequest
 *   a resend differs from the first attempt as it does for the real sender
 * @property {(secret: string) => Request | Promise<Request>} [createHandshake] the request that verifies the URL
 * @property {(response: Response) => unknown} [checkHandshake] what the sender requires beyond status 200
 * @type {Record<string, Preset>}
 */
export const PRESETS = {
  github: {
    type: 'workflow_run.completed',
    getSummaryPattern: (number) => new RegExp(`CI.*failure.*commit${number}`),
    createRequest: (secret, number) =>
      createGithubRequest(secret, 'workflow_run', `delivery-${number}`, {
        action: 'completed',
        workflow_run: { name: 'CI', status: 'completed', conclusion: 'failure', head_sha: `commit${number}` },
      }),
    createHandshake: (secret) => createGithubRequest(secret, 'ping', 'ping-1', { zen: 'Be brief.', hook_id: 1 }),
  },

  'standard-webhooks': {
    type: 'video.failed',
    getSummaryPattern: (number) => new RegExp(`failed.*video_${number}`),
    createRequest: (secret, number) =>
      createStandardRequest(secret, number === 1 ? 'svix' : 'webhook', `msg_${number}`, {
        type: 'video.failed',
        data: { id: `video_${number}`, status: 'failed' },
      }),
  },

  gitlab: {
    type: 'pipeline.failed',
    getSummaryPattern: (number) => new RegExp(`acme/api.*main.*failed.*commit${number}`),
    createRequest(secret, number) {
      const body = JSON.stringify({
        object_kind: 'pipeline',
        object_attributes: { id: number, ref: 'main', status: 'failed', sha: `commit${number}` },
        project: { path_with_namespace: 'acme/api' },
      })
      return createJsonRequest(body, {
        'x-gitlab-token': secret,
        'x-gitlab-event': 'Pipeline Hook',
        'x-gitlab-webhook-uuid': randomUUID(),
        'idempotency-key': `key-${number}`,
      })
    },
  },

  gitee: {
    type: 'merge_request_hooks.open',
    getSummaryPattern: (number) => new RegExp(`acme/api.*修复 ${number}`),
    createRequest(secret, number) {
      const payload = {
        hook_name: 'merge_request_hooks',
        action: 'open',
        pull_request: { title: `修复 ${number}`, state: 'open' },
        repository: { full_name: 'acme/api' },
      }
      const headers = { 'x-gitee-event': 'Merge Request Hook', 'x-gitee-ping': 'false' }
      return createGiteeRequest(secret, START_TIME_MS + number, payload, headers)
    },
    createHandshake: (secret) =>
      createGiteeRequest(secret, START_TIME_MS, { hook_name: 'push_hooks' }, { 'x-gitee-ping': 'true' }),
  },

  stripe: {
    type: 'invoice.paid',
    getSummaryPattern: (number) => new RegExp(`in_${number}.*paid.*500 usd`),
    createRequest(secret, number, isResend) {
      const object = { id: `in_${number}`, object: 'invoice', status: 'paid', amount_due: 500, currency: 'usd' }
      const event = { id: `evt_${number}`, type: 'invoice.paid', data: { object }, pending_webhooks: isResend ? 1 : 2 }
      const payload = JSON.stringify(event, null, 2)
      const signature = Stripe.webhooks.generateTestHeaderString({ payload, secret })
      return createJsonRequest(payload, { 'stripe-signature': signature })
    },
  },

  slack: {
    type: 'app_mention',
    getSummaryPattern: (number) => new RegExp(`deploy build ${number}.*U1.*C1`),
    createRequest(secret, number, isResend) {
      const event = { type: 'app_mention', text: `deploy build ${number}`, user: 'U1', channel: 'C1' }
      const headers = isResend ? { 'x-slack-retry-num': '1', 'x-slack-retry-reason': 'http_timeout' } : {}
      return createSlackRequest(secret, { type: 'event_callback', event_id: `Ev${number}`, event }, headers)
    },
    createHandshake: (secret) => createSlackRequest(secret, { type: 'url_verification', challenge: 'c1' }),
    checkHandshake: async (response) => assert.deepEqual(await response.json(), { challenge: 'c1' }),
  },

  linear: {
    type: 'Issue.update',
    getSummaryPattern: (number) => new RegExp(`ENG-${number}.*Crash at login.*Done`),
    createRequest(secret, number) {
      const data = { identifier: `ENG-${number}`, title: 'Crash at login', state: { name: 'Done' } }
      const body = JSON.stringify({ action: 'update', type: 'Issue', data, webhookTimestamp: Date.now() })
      const signature = computeHmac(secret, body)
      assert.ok(new LinearWebhookClient(secret).verify(Buffer.from(body), signature))
      const headers = { 'linear-signature': signature, 'linear-event': 'Issue', 'linear-delivery': `d${number}` }
      return createJsonRequest(body, headers)
    },
  },

  sentry: {
    type: 'issue.created',
    getSummaryPattern: (number) => new RegExp(`TypeError ${number}.*checkout`),
    createRequest(secret, number) {
      const issue = { id: String(number), title: `TypeError ${number}`, level: 'error', culprit: 'checkout' }
      const body = JSON.stringify({ action: 'created', data: { issue } })
      return createJsonRequest(body, {
        'sentry-hook-signature': computeHmac(secret, body),
        'sentry-hook-resource': 'issue',
        'sentry-hook-timestamp': String(getUnixSeconds()),
        'request-id': randomUUID(),
      })
    },
  },

  shopify: {
    type: 'orders/create',
    getSummaryPattern: (number) => new RegExp(`#100${number}.*paid.*4\\.00 USD`),
    async createRequest(secret, number) {
      const order = {
        id: number,
        name: `#100${number}`,
        financial_status: 'paid',
        total_price: '4.00',
        currency: 'USD',
      }
      const [rawBody, apiVersion] = [JSON.stringify(order), Object.values(ApiVersion).at(-2)]
      const request = createJsonRequest(rawBody, {
        'x-shopify-hmac-sha256': computeHmac(secret, rawBody, 'base64'),
        'x-shopify-topic': 'orders/create',
        'x-shopify-shop-domain': 'shop.example.com',
        'x-shopify-api-version': apiVersion,
        'x-shopify-webhook-id': `webhook-${number}`,
      })
      const app = { apiKey: 'key', apiSecretKey: secret, hostName: '127.0.0.1', isEmbeddedApp: false, apiVersion }
      const { webhooks } = shopifyApi({ ...app, logger: { level: LogSeverity.Error } })
      const rawRequest = new Request('http://127.0.0.1/', { method: 'POST', ...request })
      assert.equal((await webhooks.validate({ rawBody, rawRequest })).valid, true)
      return request
    },
  },

  grafana: {
    type: 'firing',
    getSummaryPattern: (number) => new RegExp(`firing.*DiskFull.*Disk ${number} is full`),
    createRequest(secret, number) {
      const body = createAlertBody(number)
      return createJsonRequest(body, { 'x-grafana-alerting-signature': computeHmac(secret, body) })
    },
  },

  alertmanager: {
    type: 'firing',
    getSummaryPattern: (number) => new RegExp(`firing.*DiskFull.*Disk ${number} is full`),
    createRequest: (secret, number) =>
      createJsonRequest(createAlertBody(number), { authorization: `Basic ${btoa(`agent:${secret}`)}` }),
  },

  cloudevents: {
    type: 'build.finished',
    getSummaryPattern: (number) => new RegExp(`/ci.*build-${number}.*failed`),
    createRequest(secret, number, isResend) {
      const attributes = { id: String(number), source: '/ci', type: 'build.finished', subject: `build-${number}` }
      const event = new CloudEvent({ ...attributes, data: { status: 'failed' } })
      // An intermediary may resend an event in the other mode.
      const { headers, body } = (number === 1) === isResend ? HTTP.structured(event) : HTTP.binary(event)
      return { body, headers: { ...headers, authorization: `Bearer ${secret}` } }
    },
    createHandshake: () => ({ method: 'OPTIONS', headers: { 'webhook-request-origin': 'sender.example.com' } }),
    checkHandshake: ({ headers }) => assert.equal(headers.get('webhook-allowed-origin'), 'sender.example.com'),
  },

  feishu: {
    type: 'im.message.receive_v1',
    getSummaryPattern: (number) => new RegExp(`发布 ${number}.*oc_1`),
    createRequest(secret, number) {
      const header = { event_id: `e${number}`, event_type: 'im.message.receive_v1', token: 'verification-token' }
      const message = { chat_id: 'oc_1', content: JSON.stringify({ text: `发布 ${number}` }) }
      const body = createFeishuBody(secret, { schema: '2.0', header, event: { message } })
      const [timestamp, nonce] = [String(getUnixSeconds()), randomUUID()]
      return createJsonRequest(body, {
        'x-lark-request-timestamp': timestamp,
        'x-lark-request-nonce': nonce,
        'x-lark-signature': signFeishuBody(secret, timestamp, nonce, body),
      })
    },
    createHandshake: (secret) =>
      createJsonRequest(createFeishuBody(secret, { type: 'url_verification', challenge: 'c1', token: 'unused' })),
    checkHandshake: async (response) => assert.deepEqual(await response.json(), { challenge: 'c1' }),
  },
}
