// The schemes of senders whose SDKs cannot sign. Tests check them against published vectors.
import { createCipheriv, createHash, createHmac, randomBytes } from 'node:crypto'

export const computeHmac = (secret, content, encoding = 'hex') =>
  createHmac('sha256', secret).update(content).digest(encoding)

export const signSlackBody = (secret, timestamp, body) => `v0=${computeHmac(secret, `v0:${timestamp}:${body}`)}`

export const signFeishuBody = (key, timestamp, nonce, body) =>
  createHash('sha256').update(`${timestamp}${nonce}${key}${body}`).digest('hex')

export function encryptForFeishu(key, text, iv = randomBytes(16)) {
  const cipher = createCipheriv('aes-256-cbc', createHash('sha256').update(key).digest(), iv)
  return Buffer.concat([iv, cipher.update(text), cipher.final()]).toString('base64')
}
