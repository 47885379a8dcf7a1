#!/usr/bin/env bash
# On x86-64 Debian, cross-builds the C++ tests for aarch64 and runs them under qemu, as a Neoverse N1. The matrix
# kernels that such a core lacks run on an emulated one that has every extension.
# usage: test_arm.sh [GOOGLETEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"
build=$root/build-arm
sysroot=$build/sysroot

install_build_packages g++-aarch64-linux-gnu qemu-user googletest

packages=(libre2-dev libutf8proc-dev)
if [ "$(cat "$sysroot/ready" 2>/dev/null)" != "${packages[*]}" ]; then
  step "Unpacking ${packages[*]} for arm64"
  mkdir -p "$sysroot/lists/partial" "$sysroot/include"
  # With package lists of its own, so that the system's architectures stay as they are.
  apt=(apt-get -qq -o "Dir::State::Lists=$sysroot/lists" -o "Dir::Cache=$sysroot" -o APT::Architecture=arm64
    -o APT::Architectures=arm64 -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  (cd "$sysroot" && "${apt[@]}" download "${packages[@]}")
  for package in "$sysroot"/*.deb; do dpkg -x "$package" "$sysroot"; done
  # Without the links to shared libraries, the linker takes the archives.
  rm "$sysroot"/usr/lib/*/*.so
  echo "${packages[*]}" >"$sysroot/ready"
fi
ln -sf /usr/include/{hwy,protozero,flatbuffers,fmt,xxhash.h} "$sysroot/include"

cross=(-G Ninja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 --log-level=WARNING
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_PREFIX_PATH="$sysroot;$sysroot/usr" -DCMAKE_INSTALL_PREFIX="$sysroot")
step "Building for aarch64"
cmake -S /usr/src/googletest -B "$build/googletest" "${cross[@]}" -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DBUILD_GMOCK=OFF
cmake --build "$build/googletest" --target install >/dev/null
PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig \
  cmake -S "$root" -B "$build" "${cross[@]}" -DORTOLAN_PYTHON=OFF -DORTOLAN_BENCHMARKS=OFF
cmake --build "$build" -j "${JOBS:-$(nproc)}" --target ortolan_tests -- -k 0

step "C++ tests under qemu"
qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$build/ortolan_tests" --gtest_brief=1 "$@"
step "The i8mm kernels"
qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu "$build/ortolan_tests" --gtest_filter='*i8mm:Int8.*' | tee "$build/i8mm.log"
! grep -q 'SKIPPED.*i8mm' "$build/i8mm.log" || fail "qemu did not offer i8mm."
