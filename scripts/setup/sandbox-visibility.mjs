import { realpathSync } from 'node:fs'
import { tmpdir } from 'node:os'

/** Bubblewrap gives each command a private /tmp, so the host's files under /tmp are not visible to it. */
export const isHiddenFromSandbox = (directory) => `${realpathSync(directory)}/`.startsWith('/tmp/')

/** A directory for temporary files that sandboxed commands can see. */
export const getVisibleTmpdir = () => realpathSync(isHiddenFromSandbox(tmpdir()) ? '/var/tmp' : tmpdir())
