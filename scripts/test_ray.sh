#!/usr/bin/env bash
# Tests ortolan.ray on a local cluster of two nodes.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

install_build_packages
use_python_group build
build_targets all

# In .venv, Ray would make every later scripts/test.sh start a cluster.
venv=$build/ray-venv
use_python_group ray
pytest -q tests/python/test_ray.py
