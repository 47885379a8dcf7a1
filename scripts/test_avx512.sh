#!/usr/bin/env bash
# Runs the AVX-512 and AVX-512 VNNI kernels on a machine that lacks them. qemu does too, so this boots Linux in Bochs.
# usage: test_avx512.sh [GOOGLETEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"
guest=$build/guest
