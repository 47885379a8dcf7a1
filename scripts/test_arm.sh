#!/usr/bin/env bash
# Cross-builds the aarch64 wheel, and runs the C++ and Python tests under qemu, as a Neoverse N1. The matrix kernels that
# such a core lacks run on an emulated one that has every extension.
# usage: test_arm.sh [PYTEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/platforms.sh"
cd "$root"
platform=manylinux_2_28_aarch64
build=$root/build-$platform

build_wheel $platform 3.12
build_for $platform ortolan_tests
# Without ONNX Runtime, which crashes under qemu.
new_environment "$build/environment" $platform 3.12 "${test_packages[@]}"

# The system root lacks libgcc_s, and the Python for this platform has it.
on_arm+=(-E "LD_LIBRARY_PATH=$tools/$platform-3.12/lib")
step "C++ tests under qemu"
"${on_arm[@]}" "$build/ortolan_tests" --gtest_brief=1
step "The i8mm kernels"
QEMU_CPU=max "${on_arm[@]}" "$build/ortolan_tests" --gtest_filter='*i8mm:Int8.*:Rotated.*' | tee "$build/i8mm.log"
! grep -q 'SKIPPED.*i8mm' "$build/i8mm.log" || fail "qemu did not offer i8mm."
step "Python tests under qemu"
ORTOLAN_C_LIBRARY=$build/libortolan.so "$build/environment/python" -m pytest -q --wheel -p no:cacheprovider "$@"
