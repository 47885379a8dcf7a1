#!/usr/bin/env bash
# Runs libraries that use ONNX Runtime, unchanged, on it and on Ortolan, and compares their results.
# usage: test_clients.sh [DIR]      (with the folder that bench/setup.sh uses, also those that need PyTorch)
set -euo pipefail
dir=${1:+$(realpath -m "$1")}
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
install_packages libgl1 libglib2.0-0
use_python_group build
build_targets all

if [ -n "$dir" ]; then
  [ -e "$dir/export/ready" ] || bench/setup.sh "$dir" minilm
  "$dir/export/bin/pip" install -q --no-deps sentence-transformers==5.7.0
  export ORTOLAN_TORCH_PYTHON=$dir/export/bin/python LD_LIBRARY_PATH=$dir/export/lib
fi

install_clients
PYTHONPATH=$build/python "$clients_venv/bin/pytest" -q tests/clients
