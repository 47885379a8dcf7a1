#!/usr/bin/env bash
# Cross-builds ortolan.dll, onnxruntime.dll and a wheel in build-win_amd64, and runs the C++ and Python tests under Wine.
# usage: test_windows.sh [PYTEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/platforms.sh"
cd "$root"
build=$root/build-win_amd64

build_wheel win_amd64 3.12
build_for win_amd64 ortolan_tests
# Without ONNX Runtime, which crashes under Wine.
new_environment "$build/environment" win_amd64 3.12 "${test_packages[@]}"

step "C++ tests under Wine"
wine "$build/ortolan_tests.exe" --gtest_brief=1
step "Python tests under Wine"
ORTOLAN_C_LIBRARY=Z:$build/ortolan.dll "$build/environment/python" -m pytest -q --wheel -p no:cacheprovider "$@" | cat
