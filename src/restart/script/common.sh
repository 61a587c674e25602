# In a subshell, so that neither the umask nor a failure affects the launch.
write_log() {
  (
    umask 077
    [ -d "$dsh_wake_log_directory" ] || mkdir -p -- "$dsh_wake_log_directory"
    printf '%s [boot=%s] %s\n' "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$dsh_wake_boot" "$1" >>"$dsh_wake_log"
  ) 2>/dev/null
}

# If the working directory is unavailable, the host is started in the current one.
change_directory() {
  cd -P -- "$dsh_wake_cwd" 2>/dev/null || write_log "Could not enter $dsh_wake_cwd. Starting in $PWD instead."
}
