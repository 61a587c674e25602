write_log "Restarting in place as pid $$. Reason: $dsh_wake_reason"
change_directory
exec "$@"
