# shellcheck shell=bash
# What the packaging tests share. CMakeLists.txt sets SOURCE and BUILD. Each test runs in a directory of its own,
# outside the checkout.
set -euo pipefail

work=$(mktemp -d)
CONVENE_DIR=$(mktemp -d /dev/shm/convene-test.XXXXXX)
export CONVENE_DIR
unset CONVENE_SERVER
trap 'rm -rf --one-file-system "$work" "$CONVENE_DIR"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
cd "$work"

fail() {
  echo "$*" >&2
  exit 1
}

skip() {
  echo "skipped: $*"
  exit 77
}
