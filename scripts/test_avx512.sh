#!/usr/bin/env bash
# Runs the ordinary build's AVX-512, VNNI and AVX-VNNI kernels in Bochs, on a machine whose CPU lacks them: the tests of
# tests/compute, and the Python tests' models against AVX2.
set -euo pipefail
source "$(dirname "$0")/bochs.sh"

install_build_packages libgtest-dev
record_cases
use_python_group test
build_targets ortolan_tests ortolan_compare_targets

step "Running in Bochs (a quarter of an hour)"
suites=$(grep -rl each_target "$root"/tests/compute | xargs sed -nE 's/^TEST(_P)?\((\w+),.*/*\2.*/p' | sort -u)
# Bochs's vcvtps2ph, unlike a CPU's, rounds half of the smallest float16 up.
WITHOUT_AMX=1 run_in_bochs "$build"/{cases,ortolan_compare_targets} <<END
/busybox grep -q avx512_vnni /proc/cpuinfo
/ortolan_tests --gtest_filter='${suites//$'\n'/:}-Convert.NarrowsAsTheFormatDescribes'
/busybox grep -q avx_vnni /proc/cpuinfo
ORTOLAN_MAX_TARGET=avx2 /ortolan_tests --gtest_filter='Int8.*:LowBit.*:Rotated.*:IntegerAttention.*:*dot_product'
/ortolan_compare_targets /cases/*
END
