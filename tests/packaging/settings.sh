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
log_has 'with metrics' '\xef\xbb\xbf# Windows\r\nmetrics = "127.0.0.1:0"\r\nlog-level = "INFO" # the default\r'
log_has serving 'max-waits = 100_000\nmax-objects = "5"'
log_has 'at unix:one, unix:two, under /team#1/' "etcd = [\n  'unix:one', # near\n  'unix:two',\n]\netcd-prefix = \"/team#1/\""
log_has 'at unix:one, unix:two, under /a,b/' 'etcd = "unix:one,unix:two"\netcd-prefix = "/a,b/"'
log_has 'at unix:one, unix:two, under' 'etcd = " unix:one, unix:two "'
log_has 'in digits' 'max-waits = "+010"'
log_has 'is a section' "$(printf 'a.%.0s' {1..4096})a = 1"
log_has 'over 4096 dots' "$(printf 'a.%.0s' {1..40000})a = 1"
log_has 'line 2: "lisen" is not a setting' '\nlisen = "127.0.0.1:0"'
log_has '"help" is not a setting' 'help = true'
log_has 'line 1: this is not TOML' 'max-waits: 5'
log_has 'line 1: this is not TOML' '# old line ends\rlisen = 1\r'
log_has 'line 1: this is not TOML' 'max-waits = 010'
log_has 'line 2: this is not TOML' 'max-waits = 1\nmax-waits = 2'
log_has 'with text in quotes' 'log-level = info'
log_has '"etcd-prefix" takes text' 'etcd = "unix:one"\netcd-prefix = 0x10'
log_has '"max-waits" takes a whole number' 'max-waits = 1.5'
log_has '"convened" is a section' '[convened]\nmax-waits = 5'
log_has '"insecure" takes true or false' 'listen = "127.0.0.1:0"\ninsecure = 1'
log_has 'line 2: this is not TOML' 'listen = "127.0.0.1:0"\ninsecure ='
log_has '"insecure" has no value' 'listen = "127.0.0.1:0"\ninsecure = ""'
log_has 'needs mutual TLS' 'listen = "127.0.0.1:0"\ninsecure = false'
log_has 'in plain text' 'listen = "127.0.0.1:0"\ninsecure = true'
