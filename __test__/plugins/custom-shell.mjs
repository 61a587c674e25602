// A shell provider that selects its target by the initiator, as one with a container for each session would.
import { SandboxBashExecutor } from '@deepseek-ai/dsh-bash-sandbox'

export default class CustomShell extends SandboxBashExecutor {
  execute(spec) {
    if (spec.command.includes('forbidden')) throw new Error('refused by the provider')
    const CONTAINER = this.ctx.get('agents').requireInitiator().id
    return super.execute({ ...spec, env: { ...spec.env, CONTAINER } })
  }
}
