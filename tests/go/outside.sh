#!/bin/bash
# Follows docs/go.md as a new user would: installs the library, and runs the page's programs in a module of its own.
source "$(dirname "$0")/../packaging/lib.sh"

cmake --install "$BUILD" --prefix prefix >/dev/null
cp -r "$SOURCE/client/go" checkout
mkdir -p app/program{1,2}
cd app
awk '/^package main$/ { file = "program" ++count "/main.go" }
     /^```/ { file = "" }
     file { print > file }' "$SOURCE/docs/go.md"

CONVENE_PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name convene.pc)")
export CONVENE_PKG_CONFIG_PATH
go=$BUILD/go/go
"$go" mod init example.invalid/app
"$go" mod edit -require=convene@v0.0.0 -replace="convene=$work/checkout"
"$go" mod tidy
# With -race, the dependencies are already in the cache.
"$go" build -race -o bin/ ./...

bin/program1 | grep '"link" (pid [0-9]*) was lost: killed by SIGKILL'
timeout 120 "$work/prefix/bin/convened" &
daemon=$!
status=0
bin/program2 | grep -x 'using GPU 0' || status=$?
kill "$daemon"
wait "$daemon"
((status == 0))

"$go" list -deps -f '{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}' ./program2 >needs-cgo
[[ ! -s needs-cgo ]] || fail "the remote package is not pure Go: $(<needs-cgo)"
