#!/usr/bin/env bash
# Runs the AMX kernels in Bochs, with the real instructions and Linux's own permission for them, against the tests' model
# of the instructions. Bochs 3.0 wrongly takes every byte for unsigned, so the model is told to do the same.
set -euo pipefail
source "$(dirname "$0")/bochs.sh"

install_build_packages libgtest-dev
use_python_group test
build_targets ortolan_tests

step "Running in Bochs"
run_in_bochs <<END
ORTOLAN_TEST_UNSIGNED_TILES=1 /ortolan_tests --gtest_filter='Amx.TheInstructions*'
END
grep -q 'OK.*TheInstructions' "$guest/output" || fail "the guest did not offer AMX."
