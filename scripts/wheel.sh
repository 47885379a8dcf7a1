#!/usr/bin/env bash
# Builds a platform's wheels in dist/, and runs a real model on each in a new environment. One for macOS is only linked.
# usage: wheel.sh [PLATFORM [PYTHON_VERSION...]]     (by default manylinux_2_28_x86_64, and 3.10, 3.11 and 3.12)
set -euo pipefail
source "$(dirname "$0")/platforms.sh"

platform=${1:-${platforms[0]}}
versions=("${@:2}")
[ $# -gt 1 ] || versions=(3.10 3.11 3.12)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

try_wheel() {
  step "Running the example on $(basename "$wheel") with Python $1"
  # The example's tokenizer needs Python 3.11.
  if [ "$1" = 3.10 ]; then
    new_environment "$work/environment" "$platform" "$1"
    environment/python -m ortolan verify model/onnx/model.onnx
  else
    new_environment "$work/environment" "$platform" "$1" huggingface_hub 'tokenizers>=1,<2'
    HF_HUB_OFFLINE=1 environment/python search.py | tee result
    sed -n 3p result | grep -q Songbirds || fail "the example ranked another passage first."
  fi
}

# An emulated Python may lack the network, so the model is fetched beforehand.
provide python-3.12 build_python 3.12
export HF_HUB_CACHE=$tools/models
ln -s "$("$tools/python-3.12/bin/python" -c 'from huggingface_hub import snapshot_download as fetch
print(fetch("Xenova/all-MiniLM-L6-v2", allow_patterns=["tokenizer.json", "onnx/model.onnx"]))')" model
cp "$root/examples/search.py" .

for version in "${versions[@]}"; do
  build_wheel "$platform" "$version"
  case $platform/$version in
  macosx* | musllinux*/3.1[02]) echo "Nothing here can run $wheel." ;;
  manylinux*x86_64/3.12) try_wheel 3.12 && try_wheel 3.14 ;;
  *) try_wheel "$version" ;;
  esac
done
"$tools/python-3.12/bin/python" -m build --sdist --no-isolation --outdir "$root/dist" "$root"
