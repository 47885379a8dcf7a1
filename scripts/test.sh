#!/usr/bin/env bash
# Installs what is missing, builds Ortolan, and runs the C++ and Python tests.
# usage: test.sh [PYTEST ARGUMENT...]      (with none, also the libraries of tests/clients)
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages libgtest-dev libgl1 libglib2.0-0
use_python_group test
fetch_onnxruntime
build_targets all ortolan_tests ortolan_host_tests ortolan_example

reports=$build/reports
rm -rf "$reports"
status=0
step "C++ tests"
"$build/ortolan_tests" --gtest_brief=1 --gtest_output="xml:$reports/cpp.xml" || status=1
step "Python tests"
if [ $# -gt 0 ]; then
  pytest -q --junitxml="$reports/python.xml" "$@" || status=1
else
  # Beside the others, which mostly use one core.
  (install_clients && "$clients_venv/bin/pytest" -q -p no:cacheprovider --junitxml="$reports/clients.xml" tests/clients) \
    >"$build/clients.log" 2>&1 &
  clients=$!
  pytest -q --junitxml="$reports/python.xml" --ignore=tests/clients || status=1
  step "Libraries that use ONNX Runtime"
  wait $clients || status=1
  cat "$build/clients.log"
fi
step "All tests"
python tools/count_tests.py "$reports"/{cpp,python}.xml ${clients:+"$reports/clients.xml"} || status=1
exit $status
