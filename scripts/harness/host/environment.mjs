import { PATH_WITH_NPM_BIN } from '../../lib/project.mjs'

/** Nothing listens on the discard port, so the requests of a host with no model fail on loopback. */
const DISCARD_URL = 'http://127.0.0.1:9'

// PYTHONUNBUFFERED would hide whether the plugin sets it; the user's dsh settings would make runs differ.
const isInherited = ([name]) => !/^(PYTHONUNBUFFERED$|NODE_TEST_CONTEXT$|DSH_|DEEPSEEK_)/.test(name)

export const FULL_ACCESS_ENV = { DSH_PERMISSION_MODE: 'danger-full-access' }

export const TELEMETRY_OFF_ENV = { DSH_TELEMETRY_DISABLED: '1', DSH_TELEMETRY_MODE: 'DISABLED' }

/** The environment of every dsh that the harness starts: no telemetry, and every service address on loopback. */
export function createHostEnv(home, modelUrl = DISCARD_URL) {
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(isInherited)),
    ...TELEMETRY_OFF_ENV,
    PATH: PATH_WITH_NPM_BIN,
    DSH_HOME: home,
    DSH_TELEMETRY_OTLP_URL: modelUrl,
    DEEPSEEK_API_KEY: 'scripted',
    DEEPSEEK_BASE_URL: modelUrl,
    DEEPSEEK_SEARCH_BASE_URL: modelUrl,
    DEEPSEEK_WEB_API_BASE_URL: modelUrl,
  }
}
