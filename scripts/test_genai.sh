#!/usr/bin/env bash
# Builds small Qwen3.5, Qwen3-VL, Gemma 3 and Phi models with onnxruntime-genai's own builder, in DIR/genai, and compares
# what they generate on ONNX Runtime and on Ortolan's libonnxruntime.
# usage: test_genai.sh DIR      (the folder that bench/setup.sh uses)
set -euo pipefail
dir=$(realpath -m "${1:?usage: test_genai.sh DIR}")
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
use_python_group build
fetch_onnxruntime
build_targets all ortolan_libonnxruntime

# The builder needs a newer transformers than the exporters can take, so it borrows only what else they have.
[ -e "$dir/export/ready" ] || bench/setup.sh "$dir" minilm
builder=$dir/genai/builder
if [ ! -e "$builder/ready" ]; then
  "$dir/export/bin/python" -m venv --system-site-packages "$builder"
  "$builder/bin/pip" install -q onnxruntime-genai==0.18.0 transformers==5.27.1
  touch "$builder/ready"
fi
step "Building the models"
LD_LIBRARY_PATH=$dir/export/lib "$builder/bin/python" -B tests/hosts/genai/build_models.py "$dir/genai" \
  >"$dir/genai/build.log" 2>&1 || fail "the models were not built. See $dir/genai/build.log."

venv=$build/hosts-venv
use_python_group hosts
ORTOLAN_GENAI_MODELS=$dir/genai pytest -q tests/hosts/genai
