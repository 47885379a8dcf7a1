#!/usr/bin/env bash
# Runs the ordinary build under qemu as a Nehalem, the oldest x86-64 CPU that Ortolan supports: it has no AVX.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages libgtest-dev qemu-user
use_python_group test
build_targets all ortolan_tests

step "C++ tests under qemu"
qemu-x86_64 -cpu Nehalem "$build/ortolan_tests" --gtest_brief=1
step "Python tests of whole graphs under qemu"
# Some machines name their real CPU to NumPy's OpenBLAS.
unset OPENBLAS_CORETYPE
qemu-x86_64 -cpu Nehalem "$venv/bin/python" -m pytest -q tests/passes --ignore tests/passes/test_random_graphs.py
