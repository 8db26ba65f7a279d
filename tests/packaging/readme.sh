#!/bin/bash
# Runs the README's examples: every block fenced as cpp, python or sh must end with exit code 0. A cpp block
# without `main` is the body of one. Blocks fenced as bash or console are only shown.
source "$(dirname "$0")/lib.sh"
shopt -s nullglob

cmake --install "$BUILD" --prefix prefix >/dev/null
PATH=$work/prefix/bin:$PATH
"$BUILD/python/venv/bin/python" -m venv --without-pip venv
"$BUILD/python/venv/bin/pip" --python venv/bin/python install --quiet --no-index "$BUILD"/python/wheel/*.whl
mkdir blocks
awk '/^```(cpp|python|sh)$/ { file = sprintf("blocks/line-%04d.%s", NR, substr($0, 4)); next }
     /^```/ { file = "" }
     file { print > file }' "$SOURCE/README.md"
blocks=("$work"/blocks/*)
((${#blocks[@]})) || fail "the README has no example"

directories=$CONVENE_DIR
for block in "${blocks[@]}"; do
  echo "running ${block##*/}"
  cd "$(mktemp -d -p "$work")"
  echo one >a.log
  echo two >b.log
  command=(bash -e "$block")
  [[ $block != *.python ]] || command=("$work/venv/bin/python" "$block")
  if [[ $block == *.cpp ]]; then
    grep -q 'main(' "$block" ||
      sed -i -e '1i #include <convene/convene.hpp>\n#include <cstdio>\n#include <iostream>\nint main() {' -e '$a }' "$block"
    c++ -std=c++20 -Wall -Wextra -Werror "$block" -I"$work/prefix/include" -L"$work/prefix/lib" -lconvene \
      -Wl,-rpath,"$work/prefix/lib" -o example
    command=(./example)
  fi
  CONVENE_DIR=$(mktemp -d -p "$directories") timeout 120 "${command[@]}"
done
