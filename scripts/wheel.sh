#!/usr/bin/env bash
# Builds an sdist in dist/, and from it a wheel that needs no library of the system's but its C and C++ ones.
# Then runs the example on that wheel, in a new environment.
# usage: wheel.sh [PYTHON...]      (a wheel for each interpreter; by default for the one in .venv)
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
use_python_group release
fetch_onnxruntime
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

step "Building the sdist"
python -m build --sdist --outdir "$work" "$root"
mkdir -p dist "$work/source"
cp -v "$work"/*.tar.gz dist
tar -xf "$work"/*.tar.gz -C "$work/source" --strip-components 1

for python in "${@:-python}"; do
  step "Building the wheel for $("$python" --version)"
  rm -rf "$work"/{venv,wheel,repaired,source/build}
  "$python" -m venv "$work/venv"
  pip=("$work/venv/bin/pip" --quiet --disable-pip-version-check)
  # With the layout and the compiler of a checkout, so that the compiler cache serves it.
  CXX=${CXX:-c++} CCACHE_BASEDIR=$work/source "${pip[@]}" wheel --no-deps --config-settings build-dir=build \
    -w "$work/wheel" "$work/source"
  auditwheel repair --wheel-dir "$work/repaired" "$work"/wheel/*.whl
  [ "$(stat -c %s "$work"/repaired/*.whl)" -lt 10000000 ] || fail "the wheel is over 10 MB."
  cp -v "$work"/repaired/*.whl dist

  step "Running the command line and the example on the wheel"
  "${pip[@]}" install "$work"/repaired/*.whl huggingface_hub
  "$work/venv/bin/ortolan" verify hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
  # The example's tokenizer needs Python 3.11.
  if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    "${pip[@]}" install 'tokenizers>=1,<2'
    "$work/venv/bin/python" -I examples/search.py
  fi
done
