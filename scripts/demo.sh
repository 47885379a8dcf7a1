#!/usr/bin/env bash
# Installs what is missing, builds Ortolan, and runs a semantic search on a real model.
# usage: demo.sh [QUERY]
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages
use_python_group example
build_targets all
step "Searching"
python "$root/examples/search.py" "$@"
