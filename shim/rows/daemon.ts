import { defineRow } from '../register-row.js'

export const { name, inject, apply } = defineRow('dsh-watch-daemon', ['agents', 'agentDefaultModel', 'systemPrompt'])
