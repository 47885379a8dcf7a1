#!/usr/bin/env bash
# Runs the C++ tests under AddressSanitizer with UndefinedBehaviorSanitizer, and then under ThreadSanitizer.
# usage: test_sanitizers.sh [GOOGLETEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

for sanitizer in address thread; do
  build_sanitized $sanitizer ortolan_tests
  step "C++ tests under the $sanitizer sanitizer"
  "build-$sanitizer/ortolan_tests" --gtest_brief=1 "$@"
done
