import { defineRow } from '../register-row.js'

export const { name, inject, apply } = defineRow('dsh-watch-restart', ['tools', 'agents'])
