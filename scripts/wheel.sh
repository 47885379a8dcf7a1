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
  local tokenizers=tokenizers
  [[ $platform != win* ]] || tokenizers+='==0.15.*'  # Later releases need a library that Wine 8 lacks.
  new_environment "$work/environment" "$platform" "$1" "$tokenizers"
  environment/python search.py | tee result
  sed -n 3p result | grep -q Songbirds || fail "the example ranked another passage first."
}

# An emulated Python may lack the network or TLS, so the model is fetched beforehand, and a small module hands it out.
provide python-3.12 build_python 3.12
export HF_HUB_CACHE=$tools/models
ln -s "$("$tools/python-3.12/bin/python" -c 'from huggingface_hub import snapshot_download as fetch
print(fetch("Xenova/all-MiniLM-L6-v2", allow_patterns=["tokenizer.json", "onnx/model.onnx"]))')" model
cp "$root/examples/search.py" .
echo 'def hf_hub_download(repository, name): return f"model/{name}"' >huggingface_hub.py

for version in "${versions[@]}"; do
  build_wheel "$platform" "$version"
  case $platform/$version in
  macosx* | musllinux*/3.10) echo "Nothing here can run $wheel." ;;
  manylinux*x86_64/3.12) try_wheel 3.12; try_wheel 3.14 ;;
  musllinux*/3.12) try_wheel 3.13 ;;
  *) try_wheel "$version" ;;
  esac
done
"$tools/python-3.12/bin/python" -m build --sdist --no-isolation --outdir "$root/dist" "$root"
