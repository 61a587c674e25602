// A file system provider on the host's disk that refuses some files.
import { SandboxedFileSystem } from '@deepseek-ai/dsh-fs-sandbox'

export default class CustomFileSystem extends SandboxedFileSystem {
  async readText(target, signal) {
    if (target.displayPath.includes('private')) throw new Error('refused by the provider')
    return super.readText(target, signal)
  }
}
