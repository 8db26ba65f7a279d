#!/bin/bash
# Builds and runs an outside program against convene, in each way that it can be had.
# Usage: library.sh CASE
source "$(dirname "$0")/lib.sh"
cp -r "$SOURCE"/tests/packaging/{,c-}consumer .

# Unoptimised and in one piece, since these tests are about linking.
quick=(-GNinja -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)

install_and_move() {
  cmake --install "$1" --prefix "$work/first place" >/dev/null
  mv "first place" prefix
}

consume_with_cmake() {
  cmake -S consumer -B out "${quick[@]}" "$@"
  cmake --build out --parallel 1
  out/local
}

# Sets `flags`.
ask_pkg_config() {
  read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name convene.pc)") \
    pkg-config --cflags --libs convene "$@")
}

consume_with_pkg_config() {
  ask_pkg_config
  "$1" -std=c++20 -Wall -Wextra -Wconversion -Werror consumer/local.cpp "${flags[@]}" -o by-pkg-config
  ./by-pkg-config
}

# Compiled programs depend on the names in c-symbols.txt, so lines may only be added there.
check_exports() {
  readelf -d prefix/lib/libconvene.so | grep 'soname: \[libconvene\.so\.[0-9]'
  nm -DC --defined-only prefix/lib/libconvene.so | cut -d' ' -f3- | LC_ALL=C sort >exports
  grep '^convene_' exports | diff "$SOURCE/tests/packaging/c-symbols.txt" -
  grep -q '^convene::WaitGroup::add(' exports
  if grep -vE '^(convene_|((typeinfo|typeinfo name|vtable) for )?convene::)' exports ||
    grep -E '^[^(]*convene::(shm|c)::' exports; then
    fail "the symbols above are not public"
  fi
}

ACProgramLinksEitherLibrary() {
  install_and_move "$BUILD"
  check_exports
  local strict=(-std=c99 -pedantic -Wall -Wextra -Wconversion -Wstrict-prototypes -Werror)
  ask_pkg_config
  cc "${strict[@]}" c-consumer/app.c "${flags[@]}" -o app
  ./app
  ask_pkg_config --static
  clang "${strict[@]}" c-consumer/app.c "${flags[@]/#-lconvene/-l:libconvene.a}" -o app
  ./app
  cmake -S c-consumer -B out -GNinja -DCMAKE_PREFIX_PATH="$work/prefix"
  cmake --build out
  out/app
}

AMovedInstallationServesFindPackageAndPkgConfig() {
  install_and_move "$BUILD"
  consume_with_cmake -DCMAKE_PREFIX_PATH="$work/prefix" -DCOMPONENTS=remote
  out/remote
  if readelf -d out/local | grep -E 'grpc|protobuf'; then fail "convene::convene links gRPC"; fi
  consume_with_pkg_config clang++

  # The command line finds its other half, which then finds no daemon.
  local status=0
  prefix/bin/convene --server "unix:$work/nobody" wait absent --timeout 100ms 2>error || status=$?
  grep -q nobody error || ((status == 124)) || fail "exit code $status: $(<error)"
}

FetchContentNeedsOnlyBoostHeadersAndBuildsWithClang() {
  mkdir -p repository root/usr/include
  tar -C "$SOURCE" --exclude=node_modules -c CMakeLists.txt shm client deploy | tar -C repository -x
  git -C repository init -q -b main
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgSign=false commit -qm Snapshot
  ln -s /usr/include/boost root/usr/include/
  consume_with_cmake -DCONVENE_GIT_URL="file://$work/repository" -DCMAKE_CXX_COMPILER=clang++ \
    -DCONVENE_WERROR=ON -DCMAKE_FIND_ROOT_PATH="$work/root" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY
  cmake --install out --prefix prefix
  [[ ! -e prefix ]] || fail "convene adds itself to the outside project's installation"
}

# Stand-ins for the <features.h> of glibc 2.31 and of musl.
AnotherCLibraryIsRefusedByName() {
  mkdir other
  for features in $'#define __GLIBC__ 2\n#define __GLIBC_MINOR__ 31' ''; do
    echo "$features" >other/features.h
    rm -rf out
    if CXXFLAGS=-I$work/other cmake -S "$SOURCE" -B out -GNinja -DBUILD_TESTING=OFF 2>error; then fail "it was accepted"; fi
    grep 'glibc 2.34 or later' error
  done
}

# It finds the thread's state in another way than a dynamic one.
AStaticProgramRollsBackWhenItsThreadExits() {
  install_and_move "$BUILD"
  g++ -std=c++20 -static -Iprefix/include consumer/static.cpp prefix/lib/libconvene.a -o static
  ./static
}

TheSharedLibraryExportsOnlyThePublicApi() {
  cmake -S "$SOURCE" -B shared "${quick[@]}" -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF -DCONVENE_PROGRAMS=OFF \
    -DCMAKE_INSTALL_LIBDIR=lib
  cmake --build shared --parallel 1
  install_and_move shared
  check_exports
  consume_with_cmake -DCMAKE_PREFIX_PATH="$work/prefix"
  readelf -d out/local | grep 'libconvene\.so\.[0-9]'
  consume_with_pkg_config g++
}

TheProgramsNeedNoTestPackage() {
  cmake -S "$SOURCE" -B out "${quick[@]}" -DBUILD_TESTING=OFF -DCMAKE_DISABLE_FIND_PACKAGE_{GTest,benchmark}=ON
  ninja -C out -t commands >steps
  grep -q convened steps
  if grep -E 'gtest|gmock|benchmark|hiredis' steps; then fail "the commands above use a test package"; fi
}

"$1"
