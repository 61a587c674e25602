# Signal 0 also succeeds for a zombie process.
is_old_host_running() {
  kill -0 "$dsh_wake_old_pid" 2>/dev/null && ! grep -qs '^State:.Z' "/proc/$dsh_wake_old_pid/status"
}

is_port_in_use() {
  [ -n "$dsh_wake_port" ] && bash --norc -c ': <"/dev/tcp/$1/$2"' probe "$dsh_wake_address" "$dsh_wake_port" 2>/dev/null
}

# wait_while CONDITION DESCRIPTION
wait_while() {
  "$1" || return 0
  write_log "Waiting for $2."
  dsh_wake_deadline=$(($(date +%s) + dsh_wake_timeout_seconds))
  while "$1"; do
    if [ "$(date +%s)" -ge "$dsh_wake_deadline" ]; then
      write_log "Timed out waiting for $2 after $dsh_wake_timeout_seconds s."
      return
    fi
    sleep 0.05 2>/dev/null || sleep 1
  done
}

# The host prints its login token.
make_private() {
  (umask 077 && : >>"$1" && chmod -- 600 "$1") 2>/dev/null
}

# The new host deletes this file when it has started. A later restart may write another file at the same path.
has_host_started() {
  ! grep -qsxF -e "$dsh_wake_signature" -- "$dsh_wake_script"
}

# One function that ends in `exit`, so that the shell reads nothing more from a file that may have been replaced.
main() {
  write_log "Restarting detached. Reason: $dsh_wake_reason"
  wait_while is_old_host_running "the old host (pid $dsh_wake_old_pid) to exit"
  change_directory
  make_private "$dsh_wake_output_log" || dsh_wake_output_log=/dev/null
  make_private "$dsh_wake_error_log" || dsh_wake_error_log=/dev/null

  dsh_wake_attempt=1
  while :; do
    wait_while is_port_in_use "port $dsh_wake_port to be free"
    write_log "Starting the host, attempt $dsh_wake_attempt of $dsh_wake_max_attempts."
    "$@" </dev/null >>"$dsh_wake_output_log" 2>>"$dsh_wake_error_log"
    dsh_wake_status=$?
    has_host_started && exit 0
    write_log "The host exited with status $dsh_wake_status during startup."
    [ "$dsh_wake_attempt" -lt "$dsh_wake_max_attempts" ] || break
    dsh_wake_attempt=$((dsh_wake_attempt + 1))
    sleep "$dsh_wake_delay_seconds"
    # A user may have started the host during the delay.
    has_host_started && exit 0
  done

  write_log "FAILED: the host did not start in $dsh_wake_max_attempts attempts. Its errors are in $dsh_wake_error_log."
  write_log "Fix the cause, then run this in $dsh_wake_cwd: $dsh_wake_command"
  exit 1
}

main "$@"
