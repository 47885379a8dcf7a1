#!/usr/bin/env bash
# Tests ortolan.ray on a local cluster of two nodes.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
use_python_group ray
build_targets all
pytest -q tests/python/test_ray.py
