import { defineRow } from '../register-row.js'

export const { name, inject, apply } = defineRow('dsh-watch-events', ['tools', 'agents'])
