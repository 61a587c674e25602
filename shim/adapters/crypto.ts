// Signatures through Node's own OpenSSL, so that the addon needs no RSA implementation.

import { sign } from 'node:crypto'
import type { Crypto } from '#generated'

export const crypto: Crypto = {
  signRs256: (privateKey, content) => sign('sha256', Buffer.from(content), privateKey).toString('base64url'),
}
