#!/bin/bash
# Runs the examples of one language in the README and the pages that users begin with, against an installation.
# Usage: manual.sh Python|Go|Cpp|C|Shell
#
# Every block fenced as python, go, cpp, c or sh is a whole program. It runs twice on the same objects, and must exit
# with 0. If the next block under the same heading is fenced as text, that is its output, in any order of lines and
# with any pids. Blocks with other fences are only shown.
source "$(dirname "$0")/lib.sh"
shopt -s nullglob

pages=(README.md docs/{concepts,python,multiprocessing,go,cpp,c,cli,event-loops}.md)
warnings=(-pedantic -Wall -Wextra -Werror)

# Writes each block with that fence to blocks/PAGE-LINE.SUFFIX, and its output beside it. Sets `blocks`.
extract() {
  local fence=$1 suffix=$2 page
  mkdir blocks
  for page in "${pages[@]}"; do
    awk -v fence="$fence" -v suffix="$suffix" -v page="blocks/$(basename "$page" .md)" '
      /^```$/      { inside = 0; file = ""; next }
      inside       { if (file) print > file; next }
      /^#/         { program = "" }
      /^```/       { inside = 1; if ($0 == "```text" && program) file = program ".output"; program = "" }
      $0 == "```" fence { file = program = sprintf("%s-%03d.%s", page, NR, suffix) }' "$SOURCE/$page"
  done
  blocks=("$work"/blocks/*."$suffix")
  ((${#blocks[@]})) || fail "the manual has no block fenced as $fence"
}

# What the recipes take for granted.
furnish() {
  echo one >a.log
  echo two >b.log
  for program in migrate serve use-them backup train; do ln -s /bin/true "$program"; done
}

comparable() { sed -E 's/pid [0-9]+/pid N/g' "$1" | sort; }

# Runs the command of a block twice, with a daemon if the block uses the remote package. Each `timeout` leads a
# process group, through which whatever it left running is ended after both runs.
run_twice() (
  local block=$1 groups=()
  shift
  echo "running ${block##*/}"
  CONVENE_DIR=$(mktemp -d -p "$CONVENE_DIR")
  trap 'kill -KILL -- "${groups[@]}" 2>/dev/null || true' EXIT
  if grep -qE 'import remote|"convene/remote"' "$block"; then
    timeout 300 convened &
    groups+=("-$!")
  fi
  for _ in 1 2; do
    cd "$(mktemp -d -p "$work")"
    furnish
    timeout 120 "$@" >>output 2>&1 &
    groups+=("-$!")
    wait $! || fail "exit code $?: $(<output)"
    [[ ! -e $block.output ]] || diff <(comparable "$block.output") <(comparable output) ||
      fail "the page shows another output"
  done
)

Shell() {
  extract sh sh
  for block in "${blocks[@]}"; do run_twice "$block" sh -e "$block"; done
}

Python() {
  local python=$BUILD/python/venv/bin/python
  extract python py
  for block in "${blocks[@]}"; do
    run_twice "$block" "$python" "$block"
    # As a cell of a notebook is run again, with the variables of the first run alive.
    cat "$block" "$block" >"$block.again"
    run_twice "$block.again" "$python" "$block.again"
  done
}

compile_and_run() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs convene)
  for block in "${blocks[@]}"; do
    "$@" "${warnings[@]}" "$block" "${flags[@]}" -o "$block.program"
    run_twice "$block" "$block.program"
  done
}

Cpp() {
  extract cpp cpp
  compile_and_run c++ -std=c++20
}

C() {
  extract c c
  compile_and_run cc -std=c99 -Wconversion -Wstrict-prototypes
}

# In a module of its own, as the page says. With -race, the dependencies are already in the build's cache.
Go() {
  local go=$BUILD/go/go
  export CONVENE_PKG_CONFIG_PATH=$PKG_CONFIG_PATH
  extract go go
  cp -r "$SOURCE/client/go" checkout
  cd blocks
  "$go" mod init example.invalid/app
  "$go" mod edit -require=convene@v0.0.0 -replace="convene=$work/checkout"
  "$go" mod tidy
  for block in "${blocks[@]}"; do
    "$go" build -race -o "$block.program" "$block"
    run_twice "$block" "$block.program"
  done
  "$go" list -deps -f '{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}' convene/remote >needs-cgo
  [[ ! -s needs-cgo ]] || fail "the remote package is not pure Go: $(<needs-cgo)"
}

cmake --install "$BUILD" --prefix prefix >/dev/null
PATH=$work/prefix/bin:$PATH
PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name convene.pc)")
export PKG_CONFIG_PATH
"$1"
