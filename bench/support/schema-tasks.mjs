// Tasks for the trial of the `watch` schema, each with a check of the call. They are model-written.
import { isDeepStrictEqual } from 'node:util'

const testRegex = (call, field, text) =>
  Boolean(call[field]) && new RegExp(call[field], call.ignore_case ? 'i' : '').test(text)
const passesLine = (call, text) =>
  (!call.pattern || testRegex(call, 'pattern', text)) && !testRegex(call, 'exclude', text)
const selectsLine = (call, matching, other) => passesLine(call, matching) && !passesLine(call, other)
const hasFields = (call, fields) =>
  Object.entries(fields).every(([name, value]) => isDeepStrictEqual(call[name], value))
const endsAt = (call, ...lines) => lines.every((line) => testRegex(call, 'until', line))

function hasGroupThreshold(call, line, condition) {
  const groups = new RegExp(call.pattern ?? '$^').exec(line)?.groups ?? {}
  return Object.keys(groups).some((name) => isDeepStrictEqual(call.match?.[name], condition))
}

const JOB = 'watch-5d0c6a1e9b7f4c23'

/** `[task, check]`. A call must also be accepted by the tool's validation. */
export const SCHEMA_TASKS = [
  [
    'Run `make release`, and tell me when it has finished.',
    (c) => hasFields(c, { command: 'make release', exit_only: true }),
  ],
  [
    'Tell me about every ERROR line that is added to logs/app.log.',
    (c) => c.path === 'logs/app.log' && selectsLine(c, 'ERROR x', 'INFO x') && c.wake_on !== 'new',
  ],
  [
    'Start `npm run dev`. I need its URL once it is up, and any error later on.',
    (c) => c.command === 'npm run dev' && testRegex(c, 'ready', '  Local: http://localhost:5173/'),
  ],
  [
    'prod.log has hundreds of known ERROR lines an hour. Wake only for errors that we have not seen before.',
    (c) => hasFields(c, { path: 'prod.log', wake_on: 'new' }) && selectsLine(c, 'ERROR x', 'INFO x'),
  ],
  [
    'api.jsonl has JSON lines like {"level":"info","res":{"status":200,"ms":12}}. Wake for requests slower than 800 ms.',
    (c) => isDeepStrictEqual(c.match, { 'res.ms': { gt: 800 } }),
  ],
  [
    'In the same api.jsonl, wake for any status of 500 or above.',
    (c) => [{ gte: 500 }, { gt: 499 }].some((bound) => isDeepStrictEqual(c.match, { 'res.status': bound })),
  ],
  [
    '`python train.py` prints lines like "step 10 loss=0.42". Wake me if the loss goes above 5.',
    (c) =>
      c.command === 'python train.py' &&
      (hasGroupThreshold(c, 'step 10 loss=0.42', { gt: 5 }) ||
        (!c.pattern && isDeepStrictEqual(c.match, { loss: { gt: 5 } }))),
  ],
  [
    'A few "login failed" lines in auth.log are normal. Wake only if there are 20 in a minute.',
    (c) => hasFields(c, { min_count: 20, within_s: 60 }) && selectsLine(c, 'login failed', 'login ok'),
  ],
  [
    'Run `docker compose up db`. Postgres prints "ready to accept connections" twice, and only the second one counts.',
    (c) => c.until_count === 2 && endsAt(c, 'is ready to accept connections'),
  ],
  [
    `Your watch ${JOB} on \`tsc --watch\` is too noisy. Make it ignore TS6133, without restarting tsc.`,
    (c) => c.edit === JOB && testRegex(c, 'exclude', 'error TS6133: unused'),
  ],
  [`Change the note of your watch ${JOB} to "then deploy".`, (c) => hasFields(c, { edit: JOB, note: 'then deploy' })],
  [
    'Check `gh run view 42 --json status` every 30 seconds until it says completed.',
    (c) => c.every_s === 30 && endsAt(c, '{"status":"completed"}'),
  ],
  [
    'The background job bash-3 is already running. Wake when it prints "Listening".',
    (c) => c.job_id === 'bash-3' && !c.edit && (endsAt(c, 'Listening on 80') || selectsLine(c, 'Listening on 80', 'x')),
  ],
  ['Wake me about console errors on the page that is open in the browser.', (c) => c.source === 'browser'],
  [
    'worker.log should get a "heartbeat" line every minute. Wake if there is none for 5 minutes.',
    (c) => c.quiet_s === 300 && selectsLine(c, 'heartbeat', 'x'),
  ],
  [
    '监视 logs 目录下所有 .log 文件（GBK 编码），出现“失败”就叫醒我。',
    (c) => c.path === 'logs/*.log' && c.encoding?.toLowerCase() === 'gbk' && selectsLine(c, '支付失败', '支付成功'),
  ],
  [
    'Wait at most 10 minutes for "DONE" or "FAILED" in out/status.log. It may be there already.',
    (c) => hasFields(c, { timeout_s: 600, from: 'start' }) && endsAt(c, 'DONE', 'FAILED'),
  ],
  [
    'svc.log is logfmt (level=info tenant=acme msg=…). Wake for level error or fatal, but not for the tenant "test".',
    (c) =>
      isDeepStrictEqual(c.match?.level?.toSorted?.(), ['error', 'fatal']) &&
      (isDeepStrictEqual(c.match.tenant, { ne: 'test' }) || testRegex(c, 'exclude', 'level=error tenant=test msg=x')),
  ],
  [
    'events.jsonl has JSON lines. Wake for any line that has an "exception" field.',
    (c) => isDeepStrictEqual(c.match, { exception: { exists: true } }),
  ],
  [
    'Wake for WARN or ERROR lines in app.log, except those about /healthz, with 3 lines around each.',
    (c) => c.context === 3 && selectsLine(c, 'WARN x', 'ERROR GET /healthz') && !passesLine(c, 'INFO x'),
  ],
  [
    'Run `./flash.sh`, which prints nothing unless it has a terminal, and wake at "Flashed".',
    (c) => c.tty === true && (endsAt(c, 'Flashed') || selectsLine(c, 'Flashed', 'x')),
  ],
  [
    'Follow `kubectl logs -f api` for "panic" for weeks. It must go on after the host restarts, however many notices there are.',
    (c) => hasFields(c, { persist: true, max_events: 0 }) && selectsLine(c, 'panic: x', 'ok'),
  ],
  [
    'Run `kubectl get pods` every minute and tell me whenever something changes.',
    (c) => hasFields(c, { command: 'kubectl get pods', every_s: 60 }) && !c.until,
  ],
  [
    'nginx/access.log has lines like `"GET /a HTTP/1.1" 200 512 rt=0.031`. Wake when rt exceeds 2.5.',
    (c) => hasGroupThreshold(c, '"GET /a HTTP/1.1" 200 512 rt=0.031', { gt: 2.5 }),
  ],
  [
    '生产日志 app.jsonl 是 JSON 行，level 为 error 的很多。只在出现新的错误或者错误突增时叫醒我。',
    (c) => c.wake_on === 'new' && [c.match?.level].flat().includes('error'),
  ],
  [
    'Run `pytest -x` in packages/core, and wake me only at its end.',
    (c) => hasFields(c, { command: 'pytest -x', workdir: 'packages/core', exit_only: true }),
  ],
  [
    'orders.jsonl has lines like {"items":[{"sku":"A-1"}]}. Wake when the first item\'s sku starts with "X-".',
    (c) => ['items[0].sku', 'items.0.sku'].some((path) => c.match?.[path]?.regex === '^X-'),
  ],
  [
    `Make your watch ${JOB} wake only for new kinds of lines from now on.`,
    (c) => hasFields(c, { edit: JOB, wake_on: 'new' }),
  ],
  [
    'Run `./migrate.sh`. Report each line with "warning" in any case as it comes, and stop at "migration complete" or "aborted".',
    (c) => selectsLine(c, 'WARNING x', 'ok') && endsAt(c, 'migration complete', 'aborted'),
  ],
  [
    'gw.jsonl has JSON lines with a "status" field. Wake if there are at least 50 lines with status 429 within 5 minutes.',
    (c) => hasFields(c, { min_count: 50, within_s: 300 }) && [c.match?.status].flat().includes(429),
  ],
]
