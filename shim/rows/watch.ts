import { defineRow } from '../register-row.js'

export const { name, inject, apply } = defineRow('dsh-watch', ['tools', 'systemPrompt', 'agents', 'jobs'])
