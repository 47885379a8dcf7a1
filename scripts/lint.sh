#!/usr/bin/env bash
# Checks format, lint, types and the direction of includes. clang-tidy skips what it has already found clean.
# usage: lint.sh [--all]     with --all, clang-tidy checks every file anew
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages libgtest-dev libbenchmark-dev
use_python_group lint
fetch_onnxruntime
configure

failed=()
check() {
  step "$1"
  "${@:2}" || failed+=("$1")
}

mapfile -t sources < <(find bench examples fuzz hosts include python src tests -name '*.cpp' -o -name '*.[ch]')
check clang-format clang-format --dry-run --Werror "${sources[@]}"
check "ruff format" ruff format --check
check "ruff check" ruff check
check mypy mypy
check includes python tools/check_includes.py
check clang-tidy python tools/tidy.py "$@"
[ ${#failed[@]} = 0 ] || fail "these checks failed: ${failed[*]}"
