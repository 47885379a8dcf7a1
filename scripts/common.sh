# Steps that the scripts share. Each does only what is still missing.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
venv=$root/.venv
build=$root/build
# Lets checkouts in different folders share one compiler cache.
export CCACHE_BASEDIR=$root
export ORT_DISABLE_TELEMETRY=1
# pip leaves the compiling of modules to their first import, since most are never imported.
unset PYTHONDONTWRITEBYTECODE

step() { printf '\n== %s\n' "$*"; }

fail() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    command -v sudo >/dev/null || fail "'$*' needs root, and there is no sudo. Run it as root, then start again."
    sudo "$@"
  fi
}

# A package that this release of the system lacks is left to CMake, which downloads the library.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Going on as if it had its own forms of: $*"
    return
  fi
  local package missing=() available=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  step "Installing ${missing[*]}"
  as_root apt-get update -qq
  for package in "${missing[@]}"; do
    if apt-cache show "$package" >/dev/null 2>&1; then available+=("$package"); fi
  done
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${available[@]}"
}

install_build_packages() {
  install_packages ca-certificates g++ cmake ninja-build ccache pkg-config python3-dev python3-venv \
    libhwy-dev libprotozero-dev libflatbuffers-dev libfmt-dev libxxhash-dev libre2-dev libutf8proc-dev \
    libcpu-features-dev "$@"
}

# Ortolan runs on Python 3.10, but the packages that the example and the tests use need 3.11.
find_python() {
  local python
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  install_packages python3.11-dev python3.11-venv >&2
  command -v python3.11 || fail "the example and the tests need Python 3.11 or later. Set PYTHON to one."
}

# Fills .venv with a dependency group of pyproject.toml, and lets it import the package from the build folder.
use_python_group() {
  local stamp=$venv/installed-$1
  if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    step "Installing the Python packages of group '$1' in ${venv#"$root"/}"
    [ -x "$venv/bin/pip" ] || "$(find_python)" -m venv "$venv"
    "$venv/bin/pip" install -q 'pip>=25.1'
    "$venv/bin/pip" install -q --no-compile --group "$root/pyproject.toml:$1"
    echo "$build/python" >"$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')/ortolan.pth"
    cp "$root/pyproject.toml" "$stamp"
  fi
  export PATH=$venv/bin:$PATH
}

# Only hosts/ needs ONNX Runtime's headers, so all else goes on without them. CI must test everything.
fetch_onnxruntime() {
  [ -n "${ORTOLAN_ONNXRUNTIME_DIR:-}" ] || "$root/scripts/fetch_onnxruntime.sh" || [ "${CI:-}" != true ]
}

# The libraries of tests/clients get an environment of their own: they need an older tokenizers than the examples do.
clients_venv=$build/clients
install_clients() (
  venv=$clients_venv
  use_python_group clients
)

configure() {
  local strict=OFF
  [ "${CI:-}" != true ] || strict=ON
  cmake -S "$root" -B "$build" -G Ninja -DPython_EXECUTABLE="$venv/bin/python" -DORTOLAN_WERROR=$strict \
    --log-level=WARNING
}

# In CI a warning is an error. CI shares cached objects with other builds, and those replay theirs without failing.
build_targets() {
  step "Building (a few minutes, the first time)"
  configure
  if [ "${CI:-}" = true ]; then
    CCACHE_IGNOREOPTIONS=-Werror cmake --build "$build" -j "$(nproc)" --target "$@" | tee "$build/build.log"
    ! grep ' warning: ' "$build/build.log" || fail "the compiler gave the warnings above."
  else
    cmake --build "$build" -j "$(nproc)" --target "$@"
  fi
}

# usage: build_sanitized address|thread TARGET...     (in build-address or build-thread)
build_sanitized() {
  install_build_packages clang-19 libclang-rt-19-dev llvm-19 libgtest-dev
  step "Building with the $1 sanitizer (a quarter of an hour of one core, the first time)"
  cmake -S "$root" -B "$root/build-$1" -G Ninja -DCMAKE_CXX_COMPILER="${CLANG:-clang++-19}" -DORTOLAN_SANITIZER="$1" \
    -DORTOLAN_PYTHON=OFF -DORTOLAN_BENCHMARKS=OFF --log-level=WARNING
  cmake --build "$root/build-$1" -j "${JOBS:-$(nproc)}" --target "${@:2}"
  export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
}

# Fills build/cases with the models that the Python tests run, and their feeds.
record_cases() {
  [ ! -e "$build/cases" ] || return 0
  install_build_packages
  use_python_group test
  build_targets all
  step "Recording the models of the Python tests"
  PYTHONPATH=$root/fuzz pytest -q -p record_cases --cases "$build/cases.partial" "$root"/tests/{conformance,cpu,onnx,passes}
  mv "$build/cases.partial" "$build/cases"
}
