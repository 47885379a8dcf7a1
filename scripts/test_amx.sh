#!/usr/bin/env bash
# Runs the AMX kernels in Bochs, with the real instructions and Linux's own permission for them.
set -euo pipefail
source "$(dirname "$0")/bochs.sh"

install_build_packages libgtest-dev
use_python_group test
build_targets ortolan_tests

step "Running in Bochs"
run_in_bochs <<END
/ortolan_tests --gtest_filter='Amx.TheInstructions*:*_amx'
END
grep -q 'OK.*TheInstructions' "$guest/output" || fail "the guest did not offer AMX."
