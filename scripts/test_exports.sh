#!/usr/bin/env bash
# Exports five families of transformers with each of PyTorch's two exporters that can, and tests that all are right and fused.
# usage: test_exports.sh DIR      (the folder that bench/setup.sh uses; about 15 minutes the first time)
set -euo pipefail
dir=$(realpath -m "${1:?usage: test_exports.sh DIR}")
cd "$(dirname "$0")/.."

[ -e "$dir/export/ready" ] || bench/setup.sh "$dir" minilm
LD_LIBRARY_PATH="$dir/export/lib" "$dir/export/bin/python" -B tests/exports/export_families.py "$dir/families"
ORTOLAN_EXPORTS="$dir/families" scripts/test.sh tests/exports
