#!/bin/bash
# Gives convened settings files as people write them.
source "$(dirname "$0")/lib.sh"

# `log_has TEXT SETTINGS` starts a daemon, and stops it once it has logged a line.
log_has() {
  local line
  printf '%b\n' "$2" >settings
  exec {log}< <(exec "$BUILD/bin/convened" --config settings 2>&1)
  read -r -t 60 line <&"$log"
  kill $! 2>/dev/null || true
  wait $! || true
  exec {log}<&-
  [[ $line == *"$1"* ]] || fail "expected \"$1\" for \"$2\", but got: $line"
}

log_has serving "$(<"$SOURCE/deploy/convened.conf")"
log_has 'with metrics' '# Windows\r\nmetrics = "127.0.0.1:0"\r\nlog-level = INFO # the default\r'
log_has '"lisen" is not a setting' 'lisen = "127.0.0.1:0"'
log_has '"max-waits: 5" is not a setting' 'max-waits: 5'
log_has '"lisen" is not a setting' '# old line ends\rlisen = 1\r'
log_has 'no leading 0' 'max-waits = 010'
log_has '"convened" is a section' '[convened]\nmax-waits = 5'
log_has '"insecure" has no value' 'listen = "127.0.0.1:0"\ninsecure ='
log_has '"insecure" has no value' 'listen = "127.0.0.1:0"\ninsecure = ""'
log_has 'needs mutual TLS' 'listen = "127.0.0.1:0"\ninsecure = no'
