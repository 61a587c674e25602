// Passes the host's credentials to Rust: its own, to be masked, and those that the config names.
import type { Addon, Credentials } from '#generated'
import type { Context } from '../host/types.js'
import { type Channel, getErrorMessage, warn } from '../rpc/channel.js'

const API_KEY_REFERENCE = 'DEEPSEEK_API_KEY'

export function createCredentialsAdapter(root: Context, engine: Channel): Credentials {
  root.on('credentials/reference-updated', (name) => engine.sendEvent({ type: 'credentialUpdated', name }))
  return { resolveCredential: async (name) => (await root.get('credentials')?.resolve(name))?.value ?? null }
}

/** Each service is optional: without it, that credential is masked only by its format. */
export function forwardHostSecrets(root: Context, addon: Addon): void {
  const registerSecret = (readSecret: () => Promise<string | null | undefined>) =>
    void readSecret()
      .then((value) => value && addon.registerSecret(value))
      .catch((error: unknown) => warn(getErrorMessage(error)))
  const registerReference = (reference: string) =>
    registerSecret(async () => (await root.get('credentials')?.resolve(reference))?.value)

  registerSecret(async () => process.env[API_KEY_REFERENCE])
  root.on('credentials/reference-updated', registerReference)
  root.appReady.onReady(() => {
    registerReference(API_KEY_REFERENCE)
    registerSecret(async () => {
      const loginUrl = root.get('connection')?.authenticatedUrl?.('http://localhost/')
      return loginUrl && new URL(loginUrl).searchParams.get('token')
    })
  })
}
