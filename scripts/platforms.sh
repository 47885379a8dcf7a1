# What the scripts for other platforms share: their compilers, libraries, interpreters and emulators. They need Debian 12
# on x86-64, and micromamba. Each step does only what is still missing.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

tools=${XDG_CACHE_HOME:-$HOME/.cache}/ortolan/platforms
platforms=(manylinux_2_28_x86_64 manylinux_2_28_aarch64 musllinux_1_2_x86_64 win_amd64 macosx_13_0_arm64)
# The tests that need more than these skip.
test_packages=(hypothesis ml_dtypes 'onnx==1.24.*' pytest)
# Microsoft's own C library comes with conda-forge's Python, and has functions that Wine's lacks.
export WINEDLLOVERRIDES=ucrtbase=n,b WINEPREFIX=$tools/wine WINEDEBUG=-all LC_ALL=C.UTF-8

# Runs a command that fills $tools/NAME, unless the same one has done so.     usage: provide NAME COMMAND...
provide() {
  local folder=$tools/$1
  [ "$(cat "$folder.ready" 2>/dev/null)" != "${*:2}" ] || return 0
  step "Setting up $folder"
  rm -rf "$folder" "$folder.ready"
  mkdir -p "$tools"
  "$2" "$folder" "${@:3}"
  echo "${*:2}" >"$folder.ready"
}

from_conda() {
  command -v micromamba >/dev/null || fail "the tools come from conda-forge. Install micromamba, and run this again."
  micromamba create -qy -p "$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

from_pypi() { "$(find_python)" -m pip install -q --disable-pip-version-check --root-user-action=ignore --target "$@"; }

# Gives apt package lists of its own in a folder, so that the system's stay as they are. Sets `apt` to the command.
# usage: own_apt FOLDER TYPE SUITES [ARCHITECTURE]
own_apt() {
  mkdir -p "$1"/apt/{lists/partial,parts}
  sed "/^$/q; s/^Types: .*/Types: $2/; s/^Suites: .*/Suites: $3/" /etc/apt/sources.list.d/debian.sources >"$1/apt/parts/own.sources"
  apt=(apt-get -qq -o "Dir::State::Lists=$1/apt/lists" -o "Dir::Cache=$1/apt" -o "Dir::Etc::SourceParts=$1/apt/parts"
    -o Dir::Etc::SourceList=/dev/null -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)"
    -o APT::Architecture="${4:-amd64}" -o APT::Architectures="${4:-amd64}")
  "${apt[@]}" update
}

# Unpacks packages, with all that they need.     usage: from_debian FOLDER SUITE NAME...
from_debian() {
  own_apt "$1" deb "$2"
  mkdir -p "$1/apt/archives/partial"
  "${apt[@]}" install -y --download-only --no-install-recommends "${@:3}" >/dev/null
  for package in "$1"/apt/archives/*.deb; do dpkg -x "$package" "$1"; done
  rm -r "$1/apt"
}

# Unpacks each source package as FOLDER/NAME.     usage: from_debian_sources FOLDER NAME/SUITE...
from_debian_sources() (
  install_packages dpkg-dev
  own_apt "$1" deb-src "bookworm trixie"
  cd "$1"
  for package in "${@:2}"; do
    "${apt[@]}" source --download-only "$package" >/dev/null
    dpkg-source -q --no-check -x "${package%/*}"_*.dsc "${package%/*}"
  done
)

# Lays out conda-forge's packages as their source trees are, with the headers and the licence.
headers_from_conda() {
  from_conda "$1/all" --no-deps "${@:2}"
  local package
  for package in "${@:2}"; do
    package=${package%%=*}
    cp -r "$(grep -ohP '"extracted_package_dir": "\K[^"]+' "$1/all/conda-meta/$package"-[0-9]*.json)/info/licenses" "$1/$package"
    ln -s ../all/include ../all/include/{hwy,xxhash.h} "$1/$package"
  done
}

library_sources() {
  from_debian_sources "$@"
  # Debian's source of RE2 comes without its generated tables.
  install_packages make unicode-data
  make -s -C "$1/re2" REBUILD_TABLES=1 re2/{perl_groups,unicode_casefold,unicode_groups}.cc
}

# Sets `libraries` to the CMake settings that name a source tree for each library.
use_libraries() {
  provide headers headers_from_conda libhwy=1.4.0 fmt=12.2.0 flatbuffers=25.12.19 xxhash=0.8.3
  provide sources library_sources {re2,googletest}/bookworm {utf8proc,cpu-features,protozero}/trixie
  libraries=(ORTOLAN_SYSTEM_LIBRARIES=OFF)
  local each
  for each in HIGHWAY=headers/libhwy FMT=headers/fmt FLATBUFFERS=headers/flatbuffers XXHASH=headers/xxhash \
    RE2=sources/re2 UTF8PROC=sources/utf8proc CPU_FEATURES=sources/cpu-features PROTOZERO=sources/protozero \
    GOOGLETEST=sources/googletest; do
    libraries+=("FETCHCONTENT_SOURCE_DIR_${each%=*}=$tools/${each#*=}")
  done
}

# usage: use_gcc PLATFORM CONDA_NAME PROCESSOR VERSION
use_gcc() {
  provide "gcc-$3" from_conda "gxx_impl_$2=$4" "sysroot_$2=2.28"
  local prefix=$tools/gcc-$3/bin/$3-conda-linux-gnu
  compiler=(CMAKE_C_COMPILER="$prefix-gcc" CMAKE_CXX_COMPILER="$prefix-g++")
  # The platform promises only an older C++ library than this compiler's.
  for kind in EXE SHARED MODULE; do compiler+=("CMAKE_${kind}_LINKER_FLAGS=-static-libstdc++"); done
  [ "$3" = x86_64 ] || compiler+=(CMAKE_SYSTEM_NAME=Linux CMAKE_SYSTEM_PROCESSOR="$3")
}

use_zig() {
  provide zig from_pypi "$(grep -om1 'ziglang==[0-9.]*' "$root/pyproject.toml")"
  compiler=(CMAKE_TOOLCHAIN_FILE="$root/cmake/zig.cmake" ZIG="$tools/zig/ziglang/zig" ZIG_TARGET="$1")
}

# Sets `compiler` to the CMake settings for a platform.
use_compiler() {
  case $1 in
  manylinux_2_28_x86_64) use_gcc "$1" linux-64 x86_64 16 ;;
  manylinux_2_28_aarch64) use_gcc "$1" linux-aarch64 aarch64 15 ;;
  musllinux_1_2_x86_64) use_zig x86_64-linux-musl ;;
  win_amd64) use_zig x86_64-windows-gnu ;;
  macosx_13_0_arm64) use_zig aarch64-macos.13.0 ;;
  *) fail "there is no platform '$1'. Name one of: ${platforms[*]}." ;;
  esac
}

build_python() {
  from_conda "$1" "python=$2" pip
  "$1/bin/pip" install -q --root-user-action=ignore --group "$root/pyproject.toml:release"
}

# Installs wheels for another platform.     usage: install_for PLATFORM VERSION FOLDER REQUIREMENT...
install_for() {
  local tags=(--platform "$1")
  case $1 in
  manylinux*) tags+=(--platform "manylinux2014_${1#manylinux_2_28_}" --platform "manylinux_2_27_${1#manylinux_2_28_}") ;;
  musllinux*) tags+=(--platform musllinux_1_1_x86_64) ;;
  esac
  "$tools/python-3.12/bin/pip" install -q --root-user-action=ignore --no-compile --only-binary :all: "${tags[@]}" \
    --python-version "$2" --upgrade --target "${@:3}"
}

# Wine 8 crashes in later releases of NumPy, and in a module that Python's `platform` can do without.
windows_python() {
  from_conda "$1" --platform win-64 "python=$2"
  rm -f "$1/DLLs/_wmi.pyd"
  rm -rf "${1:?}/lib"  # micromamba makes it beside Lib, which it would hide.
  install_for win_amd64 "$2" "$1/Lib/site-packages" 'numpy==2.1.*'
}

macos_python() {
  from_conda "$1" --platform osx-arm64 --no-deps "python=$2"
  install_for macosx_13_0_arm64 "$2" "$1/packages" numpy
}

# Sets `target_python` to the CMake settings for a platform's headers. On Linux they are those of this machine.
use_target_python() {
  target_python=()
  local folder=$tools/$1-$2
  case $1 in
  win*)
    provide "$1-$2" windows_python "$2"
    target_python=(Python_INCLUDE_DIR="$folder/include" Python_LIBRARY="$folder/libs/python${2/./}.lib"
      Python_SABI_LIBRARY="$folder/libs/python3.lib" Python_NumPy_INCLUDE_DIR="$folder/Lib/site-packages/numpy/_core/include")
    ;;
  macosx*)
    provide "$1-$2" macos_python "$2"
    target_python=(Python_INCLUDE_DIR="$folder/include/python$2" Python_NumPy_INCLUDE_DIR="$folder/packages/numpy/_core/include")
    ;;
  esac
}

# Builds in build-PLATFORM, and sets `wheel` to the file in dist.     usage: build_wheel PLATFORM PYTHON_VERSION
build_wheel() {
  install_build_packages
  fetch_onnxruntime
  for version in 3.12 "$2"; do provide "python-$version" build_python "$version"; done
  use_libraries
  use_compiler "$1"
  use_target_python "$1" "$2"
  local folder=$root/build-$1 bin=$tools/python-$2/bin
  local settings=("${libraries[@]}" "${compiler[@]}" "${target_python[@]}" ORTOLAN_LIBRARIES=ON ORTOLAN_TESTS=ON)

  step "Building the wheel for $1 and Python $2"
  # With its record of another interpreter, scikit-build-core would delete every object file.
  rm -rf "$folder"/{CMakeCache.txt,.skbuild-info.json,wheel}
  _PYTHON_HOST_PLATFORM=$1 "$bin/pip" wheel ${VERBOSE:+-v} --no-deps --no-build-isolation -C build-dir="$folder" \
    "${settings[@]/#/-Ccmake.define.}" -C build.tool-args=-k0 -w "$folder/wheel" "$root"
  [[ $1 != manylinux* ]] || "$bin/auditwheel" show "$folder"/wheel/*.whl | tr '\n' ' ' | grep -qE 'tag: +"manylinux_2_(1.|2[0-8])_' ||
    fail "the wheel needs more of the system than $1 promises. Run auditwheel show on it."
  wheel=$root/dist/$(basename "$folder"/wheel/*.whl)
  mkdir -p "$root/dist"
  cp "$folder"/wheel/*.whl "$wheel"
  [ "$(stat -c %s "$wheel")" -lt 10000000 ] || fail "$wheel is over 10 MB."
}

# Builds a target in the folder of the last wheel for a platform.     usage: build_for PLATFORM TARGET
build_for() { cmake --build "$root/build-$1" -j "${JOBS:-$(nproc)}" --target "$2"; }

# As a Neoverse N1, which is Graviton 2, on the oldest C library that the wheel allows. QEMU_CPU names another CPU.
on_arm=(qemu-aarch64 -L "$tools/gcc-aarch64/aarch64-conda-linux-gnu/sysroot")
export QEMU_CPU=${QEMU_CPU:-neoverse-n1}

# Nobody packages a Python for musl in the places that these scripts use, so it is compiled. Debian has 3.11 and 3.13.
musl_python() (
  install_packages musl-tools
  local -A suites=([3.11]=bookworm [3.13]=trixie)
  from_debian_sources "$1" "python$2/${suites[$2]}" zlib/bookworm
  export CC=musl-gcc CFLAGS="-O1 -fPIC -I$1/include" LDFLAGS=-L$1/lib PKG_CONFIG=false
  {
    cd "$1/zlib" && ./configure --static --prefix="$1" && make install
    mkdir "$1/upstream" && cd "$1/upstream" && tar -xf "$1"/python3*.orig.tar.?z --strip-components 1
    # Debian's compiler names the multiarch folder of glibc, whose libraries must not be found.
    sed -i 's/^MULTIARCH=$(.*/MULTIARCH=x86_64-linux-musl/; s/ MULTIARCH=$(.*-print-multiarch.*)/ MULTIARCH=x86_64-linux-musl/' configure
    sed -i 's/x86_64-linux-gnu$/x86_64-linux-musl/' configure
    [ ! -e setup.py ] || sed -i 's/^\( *\)self.add_multiarch_paths()/\1pass/' setup.py
    ./configure --prefix="$1" --without-ensurepip --disable-test-modules OPT=-DNDEBUG
    make -j "$(nproc)" && make install
  } >"$1/build.log" 2>&1 || fail "could not build Python. See $1/build.log."
)

# Makes FOLDER a new environment with the last wheel and more packages, whose interpreter is FOLDER/python.
# usage: new_environment FOLDER PLATFORM PYTHON_VERSION REQUIREMENT...
new_environment() {
  local command home=$tools/$2-$3 packages=$1/packages
  local site=$home/lib/python$3/site-packages
  rm -rf "$1"
  mkdir -p "$1"
  case $2 in
  manylinux*x86_64)
    provide "$2-$3" from_conda "python=$3"
    command=$home/bin/python
    ;;
  manylinux*aarch64)
    install_packages qemu-user
    provide "$2-$3" from_conda --platform linux-aarch64 "python=$3" libstdcxx
    # Under this name, the processes that it starts are emulated too.
    command="${on_arm[*]} -E PYTHONHOME=$home -E LD_LIBRARY_PATH=$home/lib -0 $1/python $home/bin/python"
    ;;
  musllinux*)
    provide "$2-$3" musl_python "$3"
    # NumPy's wheel needs a later musl than Debian 12 has.
    provide musl from_debian trixie musl
    command="$tools/musl/usr/lib/x86_64-linux-musl/libc.so $home/bin/python3"
    ;;
  win*)
    install_packages wine wine64
    use_target_python "$2" "$3"
    site=$home/Lib/site-packages
    command="wine $home/python.exe"
    set -- "$@" colorama 'numpy==2.1.*'
    ;;
  esac
  install_for "$2" "$3" "$packages" --no-deps "$wheel"
  install_for "$2" "$3" "$packages" numpy "${@:4}"
  realpath --relative-to "$site" "$packages" >"$site/added.pth"
  printf '#!/bin/sh\nexec %s "$@"\n' "$command" >"$1/python"
  chmod +x "$1/python"
}
