#!/usr/bin/env bash
# Installs what is missing, builds Ortolan, and runs the C++ and Python tests.
# usage: test.sh [PYTEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages libgtest-dev
use_python_group test
fetch_onnxruntime
build_targets all ortolan_tests ortolan_example

reports=$build/reports
rm -rf "$reports"
status=0
step "C++ tests"
"$build/ortolan_tests" --gtest_brief=1 --gtest_output="xml:$reports/cpp.xml" || status=1
step "Python tests"
pytest -q --junitxml="$reports/python.xml" "$@" || status=1
step "All tests"
python tools/count_tests.py "$reports/cpp.xml" "$reports/python.xml" || status=1
exit $status
