// A seeded day of a web shop's log, and the hours before it. It models a service, and knows nothing of templates.

const LINE_COUNT = 104_000
const SECOND_MS = 1000
const MINUTE_MS = 60 * SECOND_MS
const HOUR_MS = 60 * MINUTE_MS
const DAY_MS = 24 * HOUR_MS
const DAY_START = Date.UTC(2030, 2, 12)
const BASELINE_MS = 6 * HOUR_MS
const STORM_MS = 20 * MINUTE_MS
const STORM_ERROR_COUNT = 15_000
/** In the storm, the routine errors that depend on the database are this many times as frequent. */
const STORM_FACTOR = 40

const USERS = ['alice', 'bob', 'chen', 'dmitri', 'elena', 'farid', 'grace', 'hiro', 'ingrid', 'jamal', 'kofi', 'lena']
const DOMAINS = ['example.com', 'example.org', 'mail.example.net']
const REGIONS = ['eu-west-1', 'us-east-2', 'ap-south-1']
const ROUTES = ['GET /api/products', 'GET /api/cart', 'POST /api/orders', 'GET /api/users', 'PUT /api/profile']

function createRandom(seed) {
  let state = seed
  const nextFloat = () => {
    state = (state + 0x9e3779b9) | 0
    const mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad)
    const remixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97)
    return ((remixed ^ (remixed >>> 15)) >>> 0) / 2 ** 32
  }
  const nextInteger = (min, max) => min + Math.floor(nextFloat() * (max - min + 1))
  const pickItem = (items) => items[nextInteger(0, items.length - 1)]
  const nextText = (alphabet, length) => Array.from({ length }, () => pickItem(alphabet)).join('')
  const nextHex = (length) => nextText('0123456789abcdef', length)
  return {
    nextFloat,
    nextInteger,
    pickItem,
    nextHex,
    nextUuid: () => [8, 4, 4, 4, 12].map(nextHex).join('-'),
    nextToken: (length) => nextText('ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz0123456789', length),
    nextAddress: () => `10.${nextInteger(0, 3)}.${nextInteger(0, 255)}.${nextInteger(1, 254)}`,
  }
}

const formatJavaTrace = (exception, frames) =>
  [exception, ...[...frames, 'java.base/java.lang.Thread.run(Thread.java:1583)'].map((frame) => `\tat ${frame}`)].join(
    '\n',
  )

const formatPythonTrace = (file, name, statement, exception) =>
  [
    'Traceback (most recent call last):',
    '  File "/srv/worker/runner.py", line 88, in run_task',
    '    result = task(*args)',
    `  File "/srv/worker/${file}", line 142, in ${name}`,
    `    ${statement}`,
    exception,
  ].join('\n')

/** `perHour` is the mean rate. Each function returns a record's logger and message. */
function defineRoutineErrors({ nextInteger, pickItem, nextHex, nextUuid, nextToken, nextAddress }) {
  return [
    {
      perHour: 90,
      format: () => `http.Server - client ${nextAddress()}:${nextInteger(1024, 65535)} closed the connection early`,
    },
    {
      perHour: 45,
      format: () => `auth.Login - login failed for user ${pickItem(USERS)} from ${nextAddress()}: wrong password`,
    },
    {
      perHour: 30,
      dependsOnDatabase: true,
      format: () =>
        `gateway.Proxy - upstream returned status 504 for /api/orders/${nextUuid()} after ${nextInteger(5000, 5100)}ms`,
    },
    {
      perHour: 15,
      format: () => `payments.Charge - charge ch_${nextToken(24)} was declined, amount=${nextInteger(5, 900)}.99 EUR`,
    },
    {
      perHour: 8,
      format: () =>
        `orders.Service - could not update order ${nextInteger(1e6, 9e6)}\n${formatJavaTrace(
          `jakarta.persistence.OptimisticLockException: Row was updated by another transaction [Order#${nextHex(8)}]`,
          [
            'com.shop.orders.OrderRepository.save(OrderRepository.java:77)',
            'com.shop.orders.OrderService.update(OrderService.java:131)',
          ],
        )}`,
    },
    {
      perHour: 3,
      format: () =>
        `worker.Mail - task ${nextUuid()} raised\n${formatPythonTrace(
          'mail.py',
          'send_receipt',
          'smtp.send_message(message)',
          `smtplib.SMTPRecipientsRefused: ${pickItem(USERS)}${nextInteger(1, 99)}@${pickItem(DOMAINS)}`,
        )}`,
    },
  ]
}

/**
 * `marker` is the text that a notice must have for the error to count as shown. Several errors differ from a routine
 * one only in a status, a last word or an exception. The first is the storm itself.
 */
function defineNewErrors({ nextInteger, pickItem, nextHex, nextUuid, nextToken, nextAddress }) {
  return [
    {
      marker: 'connection is not available',
      isInStorm: true,
      count: STORM_ERROR_COUNT,
      spanMs: STORM_MS,
      format: () =>
        `db.Pool - connection is not available, request timed out after ${nextInteger(30000, 30020)}ms (waiting=${nextInteger(40, 900)})`,
    },
    {
      marker: 'deadlock detected',
      isInStorm: true,
      count: 2,
      format: () =>
        `db.Query - deadlock detected: process ${nextInteger(1000, 32000)} waits for ShareLock on transaction ${nextInteger(1e7, 9e7)}`,
    },
    {
      marker: 'No space left on device',
      isInStorm: true,
      level: 'FATAL',
      count: 1,
      format: () => `db.Wal - could not write to /var/lib/pg/wal/${nextHex(24)}: No space left on device`,
    },
    {
      marker: 'status 502',
      isInStorm: true,
      count: 3,
      format: () =>
        `gateway.Proxy - upstream returned status 502 for /api/orders/${nextUuid()} after ${nextInteger(1, 40)}ms`,
    },
    {
      marker: 'NullPointerException',
      isInStorm: true,
      count: 1,
      format: () =>
        `orders.Service - could not update order ${nextInteger(1e6, 9e6)}\n${formatJavaTrace(
          'java.lang.NullPointerException: Cannot invoke "Address.country()" because "address" is null',
          [
            'com.shop.tax.TaxRates.lookUp(TaxRates.java:40)',
            'com.shop.orders.OrderService.update(OrderService.java:118)',
          ],
        )}`,
    },
    {
      marker: 'account locked',
      count: 6,
      format: () => `auth.Login - login failed for user ${pickItem(USERS)} from ${nextAddress()}: account locked`,
    },
    {
      marker: "KeyError: 'currency'",
      count: 12,
      spanMs: 3 * HOUR_MS,
      format: () =>
        `worker.Mail - task ${nextUuid()} raised\n${formatPythonTrace('mail.py', 'render_receipt', 'symbol = SYMBOLS[order["currency"]]', "KeyError: 'currency'")}`,
    },
    {
      marker: 'certificate has expired',
      count: 40,
      spanMs: 2 * HOUR_MS,
      format: () => `shipping.Client - TLS handshake with ${nextAddress()}:443 failed: certificate has expired`,
    },
    {
      marker: 'was captured twice',
      count: 1,
      format: () =>
        `payments.Charge - charge ch_${nextToken(24)} was captured twice, amount=${nextInteger(5, 900)}.99 EUR`,
    },
    {
      marker: 'AccessDenied',
      count: 9,
      format: () =>
        `media.Upload - PutObject s3://shop-${pickItem(REGIONS)}/img/${nextHex(16)}.jpg failed: AccessDenied (request id ${nextToken(16)})`,
    },
    {
      marker: '库存扣减失败',
      count: 4,
      format: () => `stock.Service - 库存扣减失败，商品${nextInteger(1e4, 9e4)}的可用数量为-${nextInteger(1, 5)}`,
    },
    {
      marker: 'OutOfMemoryError',
      level: 'FATAL',
      count: 1,
      format: () =>
        `reports.Export - export ${nextUuid()} aborted\n${formatJavaTrace(
          'java.lang.OutOfMemoryError: Java heap space',
          [
            'java.base/java.util.Arrays.copyOf(Arrays.java:3541)',
            'com.shop.reports.CsvWriter.append(CsvWriter.java:58)',
          ],
        )}`,
    },
  ]
}

/** Returns `{baseline, day, markers}`: two texts, and the `marker` of each error that is only in `day`. */
export function generateProductionDay(seed) {
  const random = createRandom(seed)
  const { nextFloat, nextInteger, pickItem, nextHex, nextAddress } = random
  const records = []
  function addRecord(offsetMs, level, message) {
    const header = `${new Date(DAY_START + offsetMs).toISOString()} ${level.padEnd(5)} [exec-${nextInteger(1, 48)}]`
    records.push({ offsetMs, text: `${header} [trace=${nextHex(16)}] ${message}\n` })
  }
  /** Traffic is four times as high at 15:00 as at 03:00. */
  function pickTrafficTime(startMs, endMs) {
    for (;;) {
      const offsetMs = nextInteger(startMs, endMs - 1)
      if (nextFloat() * 1.6 < 1 - 0.6 * Math.cos((2 * Math.PI * (offsetMs - 3 * HOUR_MS)) / DAY_MS)) return offsetMs
    }
  }
  function addTraffic(count, startMs, endMs, level, format) {
    for (let index = 0; index < count; index++) addRecord(pickTrafficTime(startMs, endMs), level, format())
  }

  const stormStartMs = nextInteger(9 * HOUR_MS, 18 * HOUR_MS)
  for (const { perHour, dependsOnDatabase, format } of defineRoutineErrors(random)) {
    addTraffic((perHour * (BASELINE_MS + DAY_MS)) / HOUR_MS, -BASELINE_MS, DAY_MS, 'ERROR', format)
    const stormCount = dependsOnDatabase ? (STORM_FACTOR * perHour * STORM_MS) / HOUR_MS : 0
    addTraffic(stormCount, stormStartMs, stormStartMs + STORM_MS, 'ERROR', format)
  }
  const newErrors = defineNewErrors(random)
  for (const { isInStorm, level = 'ERROR', count, spanMs = 5 * MINUTE_MS, format } of newErrors) {
    const startMs = isInStorm ? stormStartMs + nextInteger(0, STORM_MS - spanMs) : nextInteger(0, DAY_MS - spanMs)
    addTraffic(count, startMs, startMs + spanMs, level, format)
  }

  const joinRecords = (isSelected) =>
    records
      .filter(({ offsetMs }) => isSelected(offsetMs))
      .sort((left, right) => left.offsetMs - right.offsetMs)
      .map(({ text }) => text)
      .join('')
  const formatRequest = () =>
    `http.Access - ${nextAddress()} ${pickItem(ROUTES)}/${nextInteger(1, 99999)} 200 ${nextInteger(2, 400)}ms`
  const formatSlowQuery = () => `db.Query - slow query ${nextHex(8)} took ${nextInteger(500, 4000)}ms`
  addTraffic(2000, 0, DAY_MS, 'WARN', formatSlowQuery)
  const requestCount = LINE_COUNT - (joinRecords((offsetMs) => offsetMs >= 0).split('\n').length - 1)
  addTraffic(requestCount, 0, DAY_MS, 'INFO', formatRequest)
  addTraffic((requestCount * BASELINE_MS) / DAY_MS, -BASELINE_MS, 0, 'INFO', formatRequest)
  return {
    baseline: joinRecords((offsetMs) => offsetMs < 0),
    day: joinRecords((offsetMs) => offsetMs >= 0),
    markers: newErrors.map(({ marker }) => marker),
  }
}
