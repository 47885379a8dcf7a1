#!/usr/bin/env bash
# Compiles everything with warnings as errors: with GCC 12, the newest GCC and the newest Clang, each on Debian's libraries
# and on the newest. It also checks the workflow for GitHub Actions.
# usage: test_toolchains.sh [gcc12|gcc|clang[-debian|-newest]...]
set -euo pipefail
source "$(dirname "$0")/platforms.sh"
cd "$root"

install_build_packages libgtest-dev
use_python_group build
fetch_onnxruntime
provide actionlint from_conda actionlint
"$tools/actionlint/bin/actionlint" .github/workflows/*.yml

use_libraries
# Another compiler has a system root of its own, and so is shown only these of Debian's headers.
debian=()
for each in HIGHWAY=hwy FMT=fmt FLATBUFFERS=flatbuffers XXHASH=xxhash.h PROTOZERO=protozero; do
  folder=$tools/debian/${each%=*}
  mkdir -p "$folder/include"
  ln -sf "/usr/include/${each#*=}" "$folder/include" && ln -sf "/usr/include/${each#*=}" "$folder"
  debian+=("FETCHCONTENT_SOURCE_DIR_${each%=*}=$folder")
done

[ $# -gt 0 ] || set -- {gcc12,gcc,clang}-{debian,newest}
for name; do
  case ${name%-*} in
  gcc12) compiler=(CMAKE_CXX_COMPILER=g++-12) ;;
  gcc) use_compiler manylinux_2_28_x86_64 ;;
  clang) provide clang from_conda clangxx=23 && compiler=(CMAKE_{C_COMPILER="$tools/clang/bin/clang",CXX_COMPILER="$tools/clang/bin/clang++"}) ;;
  *) fail "there is no toolchain '$name'. The usage is at the top of this script." ;;
  esac
  settings=("${compiler[@]}" "${libraries[@]}" ORTOLAN_WERROR=ON ORTOLAN_BENCHMARKS=OFF Python_EXECUTABLE="$venv/bin/python")
  [ "${name#*-}" != debian ] || settings+=("${debian[@]}")
  step "$name"
  cmake -S . -B "build-$name" -G Ninja --log-level=ERROR "${settings[@]/#/-D}" >/dev/null
  cmake --build "build-$name" -j "$(nproc)" --target all ortolan_tests -- -k 0
done
