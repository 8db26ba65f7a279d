#!/bin/bash
# An administrator's life with the package. Runs as root inside the container that package.sh boots.
set -Eeuo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 40 -u convened' ERR
export CONVENE_DIR=/run/convene DEBIAN_FRONTEND=noninteractive
socket=unix:/run/convene/.convened.sock
cd /tmp

step() { echo "== $*"; }
as() { setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"; }
property() { systemctl show --value --property "$1" convened; }
logged() { journalctl --quiet -u convened --grep "$1"; }
shows() { [[ $(convene status "$1" --json | tr -d ' \n') == *"$2"* ]]; }
replaced() { [[ $(property ActiveState) == active && $(property MainPID) != "$1" ]]; }

eventually() {
  for _ in {1..600}; do
    "$@" && return
    sleep 0.1
  done
  return 1
}

exits_with() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1))
}

# Does something to the daemon while a local and a remote waiter wait for a unit and for a remote task.
waits_survive() {
  local daemon inode group local_waiter remote_waiter worker
  daemon=$(property MainPID)
  inode=$(stat -c %i /run/convene)
  group=$(as alice convene create --count 2)
  as bob convene --server "$socket" run "$group" --label survivor -- \
    sh -c "for _ in \$(seq 1200); do test -e $group.go && exit; sleep 0.1; done; false" &
  worker=$!
  as alice convene wait "$group" --timeout 2m &
  local_waiter=$!
  as bob convene --server "$socket" wait "$group" --timeout 2m &
  remote_waiter=$!
  eventually shows "$group" '"waiters":2'
  eventually shows "$group" survivor

  "$@"
  eventually replaced "$daemon"
  [[ $(stat -c %i /run/convene) == "$inode" ]]
  shows "$group" '"count":2'
  kill -0 "$local_waiter" "$remote_waiter"
  touch "$group.go"
  wait "$worker"
  as bob convene --server "$socket" 'done' "$group"
  wait "$local_waiter"
  wait "$remote_waiter"
}

stop_and_start() {
  systemctl stop convened
  [[ $(property Result) == success ]]
  systemctl start convened
}

step "installing starts the service"
apt-get -qq install /opt/convene.deb >/dev/null
systemctl is-active convened
systemctl is-enabled convened
systemd-analyze verify --man=no convened.service
[[ $(stat -c '%U:%G %a' /run/convene) == 'convene:convene 2770' ]]

step "two members share a group, and an outsider cannot"
useradd --groups convene alice
useradd --groups convene bob
useradd outsider
(umask 077 && as alice convene create shared --count 2)
exits_with 4 as outsider convene 'done' shared
exits_with 4 as outsider convene --server "$socket" 'done' shared
shows shared '"count":2'
as bob convene 'done' shared
as bob convene --server "$socket" 'done' shared
as alice convene wait shared --timeout 1m

step "the journal names a worker that died"
as alice convene create doomed --count 1
convene run doomed --label victim -- sleep 120 &
eventually shows doomed victim
kill -KILL $!
eventually logged 'doomed.*victim'
exits_with 1 as alice convene wait doomed --timeout 1m

step "a restart loses nothing"
waits_survive systemctl restart convened
step "a stop and a start lose nothing"
waits_survive stop_and_start
step "SIGKILL loses nothing"
waits_survive systemctl kill --signal=KILL convened
step "reinstalling keeps live groups"
waits_survive dpkg --install /opt/convene.deb

step "a reload keeps the daemon"
daemon=$(property MainPID)
systemctl reload convened
eventually logged 'no certificates'
[[ $(property MainPID) == "$daemon" ]]

step "a frozen daemon is restarted"
frozen=$(property MainPID)
kill -STOP "$frozen"
eventually replaced "$frozen"
eventually logged 'Watchdog timeout'
as bob convene --server "$socket" status shared

step "an unknown setting is named, and stops the service"
cp /etc/convene/convened.conf settings
echo 'lisen = "127.0.0.1:7000"' >>/etc/convene/convened.conf
exits_with 1 systemctl restart convened
eventually logged lisen
[[ $(property ActiveState) == failed ]]
cp settings /etc/convene/convened.conf
systemctl start convened

step "the manual's recipe orders units"
zcat -f /usr/share/doc/convene/operations.md* |
  awk '/^```/ { unit = "" } /^# [a-z@]+[.]service$/ { unit = "/etc/systemd/system/" $2 } unit { print > unit }'
useradd app
install -d -m 777 /opt/app
printf '#!/bin/sh\nexec sleep 300\n' | install /dev/stdin /opt/app/serve
# A shard takes the exit code that the test leaves for it, and says that it is ready if that is 0.
install /dev/stdin /opt/app/shard <<'END'
#!/bin/sh
for _ in $(seq 600); do test -s "/opt/app/$1" && break; sleep 0.1; done
code=$(cat "/opt/app/$1") && rm -f "/opt/app/$1"
test "$code" = 0 && convene ready && exec sleep 300
exit "$code"
END
systemctl daemon-reload
for second in 0 0 7 0; do
  systemctl restart --no-block app
  eventually shows shards '"waiters":1'
  echo 0 >/opt/app/1
  eventually shows shards '"count":1'
  [[ $(systemctl is-active app || true) == activating ]]
  echo "$second" >/opt/app/2
  if ((second == 0)); then
    eventually systemctl is-active --quiet app
    systemctl is-active --quiet shard@1
  else
    eventually systemctl is-failed --quiet app
    eventually journalctl --quiet -u app --grep 'shard-2.*status 7'
  fi
done
systemctl stop app

step "the user unit serves the default directory"
loginctl enable-linger alice
systemctl start "user@$(id -u alice)"
as alice env XDG_RUNTIME_DIR="/run/user/$(id -u alice)" systemctl --user start convened
as alice convene --server "unix:/dev/shm/convene-$(id -u alice)/.convened.sock" create mine
as alice env -u CONVENE_DIR convene status mine
systemctl stop "user@$(id -u alice)"

step "purging leaves nothing running"
daemon=$(property MainPID)
apt-get -qq purge convene >/dev/null
[[ ! -e /proc/$daemon && $(property LoadState) == not-found && ! -e /etc/convene ]]
[[ -z $(find /etc/systemd -name 'convened*') ]]

echo "all passed"
