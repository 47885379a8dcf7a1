#!/usr/bin/env bash
# Runs sherpa-onnx and onnxruntime-genai, unchanged, on ONNX Runtime and on Ortolan's libonnxruntime, and compares them.
# usage: test_hosts.sh DIR      (the folder that bench/setup.sh uses)
set -euo pipefail
dir=$(realpath -m "${1:?usage: test_hosts.sh DIR}")
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
use_python_group build
fetch_onnxruntime
build_targets all ortolan_libonnxruntime
[ -d "$dir/zoo/silero-vad" ] && [ -d "$dir/zoo/smollm2-q4" ] || bench/setup.sh "$dir" silero-vad smollm2-q4

venv=$build/hosts-venv
use_python_group hosts
ORTOLAN_ZOO=$dir/zoo pytest -q tests/hosts/library/test_programs.py
