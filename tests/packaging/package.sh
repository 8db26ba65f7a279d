#!/bin/bash
# Checks the Debian package that the first case leaves in $PACKAGE_DIR.
# Usage: package.sh CASE
here=$(realpath "$(dirname "$0")")
source "$here/lib.sh"
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
unit=usr/lib/systemd/system/convened.service
[[ $suite != bookworm ]] || unit=${unit#usr/}

IsBuiltByOneCommand() {
  rm -rf "$PACKAGE_DIR"
  mkdir "$PACKAGE_DIR"
  "$SOURCE/deploy/deb" "$BUILD" "$PACKAGE_DIR"
  dpkg-deb --fsys-tarfile "$PACKAGE_DIR"/*.deb | tar -t >contents
  for file in usr/bin/convene{,d} usr/lib/libconvene{.a,.so,_remote.a} usr/include/convene/convene.h \
    usr/include/convene/{convene,remote}.hpp \
    usr/include/convene/{v1/wait_group,error_info}.proto usr/lib/pkgconfig/convene.pc etc/convene/convened.conf \
    "$unit" usr/lib/systemd/user/convened.service \
    usr/share/man/man{1/convene.1,8/convened.8}.gz usr/share/bash-completion/completions/convene; do
    grep -qxF "./$file" contents || fail "the package lacks $file"
  done
}

HasNoLintianError() { lintian --allow-root --fail-on error "$PACKAGE_DIR"/*.deb; }

ItsServiceScoresUnderTwoForExposure() {
  dpkg-deb --extract "$PACKAGE_DIR"/*.deb root
  systemd-analyze security --offline=true --threshold=19 "root/$unit"
}

ItsManualAndSettingsNameEveryOption() {
  dpkg-deb --extract "$PACKAGE_DIR"/*.deb root
  zcat root/usr/share/man/man8/convened.8.gz | tr -d "\\\\" >manual
  root/usr/bin/convened --help | sed -nE 's/^ +(-.,)?--([a-z-]+).*/\2/p' >options
  grep -qx listen options
  while read -r option; do
    grep -qe "--$option\b" manual || fail "the man page lacks --$option"
    [[ $option =~ ^(help|version|config|dir)$ ]] || grep -q "^# $option = " root/etc/convene/convened.conf ||
      fail "convened.conf lacks $option"
  done <options
}

# Runs the system in directory $1 until it exits.
boot() {
  local scope=() cgroups=() status=0 mount
  # Without a systemd on the host, nobody makes a cgroup for the container, or removes it afterwards.
  if [[ ! -d /run/systemd/system ]]; then
    scope=(--keep-unit)
    for mount in $(findmnt -rno TARGET -t cgroup2) $(findmnt -rno TARGET -t cgroup -O name=systemd); do
      cgroups+=("$mount/convene-test-$$")
    done
    mkdir "${cgroups[@]}"
  fi
  (
    for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
    exec timeout --kill-after=30 400 systemd-nspawn --quiet --boot --directory="$1" --machine="convene-test-$$" \
      --register=no "${scope[@]}" --private-network --link-journal=no --console=read-only "${@:2}"
  ) || status=$?
  ((${#cgroups[@]} == 0)) || find "${cgroups[@]}" -type d -delete
  return "$status"
}

# Boots a minimal Debian with no network, in which scenario.sh installs the package and uses it.
ServesUnderARealSystemd() {
  ((EUID == 0)) || skip "booting a container needs root"
  local mirror
  mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Origin: Debian' "Codename: $suite" | sed -n 1p)
  # The package's dependencies are only downloaded, so that installing it proves them complete.
  # shellcheck disable=SC2016 # mmdebstrap's shell expands $1.
  mmdebstrap --quiet --variant=apt --include=systemd,dbus,libpam-systemd --skip=cleanup/apt \
    --dpkgopt=force-unsafe-io --customize-hook='cp "$PACKAGE_DIR"/*.deb "$1/opt/convene.deb"' \
    --customize-hook='chroot "$1" apt-get -qq --download-only install /opt/convene.deb' \
    "$suite" root ${mirror:+"$mirror"}
  cp "$here/scenario.sh" root/opt/
  cp "$here/scenario.service" root/etc/systemd/system/

  boot root systemd.unit=scenario.service >console 2>&1 || tail -n 20 console
  cat root/opt/scenario.log
  grep -qx 'all passed' root/opt/scenario.log
}

"$1"
