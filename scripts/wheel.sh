#!/usr/bin/env bash
# Builds an sdist in dist/, and from it a wheel that needs no library of the system's but its C and C++ ones.
# Then runs the example on that wheel, in a new environment.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
use_python_group release
[ -n "${ORTOLAN_ONNXRUNTIME_DIR:-}" ] || scripts/fetch_onnxruntime.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

step "Building"
python -m build --outdir "$work" "$root"
auditwheel repair --wheel-dir "$work/repaired" "$work"/*.whl
mkdir -p dist
cp -v "$work"/*.tar.gz "$work"/repaired/*.whl dist

step "Running the example on the wheel"
python -m venv "$work/venv"
"$work/venv/bin/pip" install -q "$work"/repaired/*.whl huggingface_hub 'tokenizers>=1,<2'
"$work/venv/bin/python" -I examples/search.py
