#!/usr/bin/env bash
# Fuzzes the loader, and then loading and running, under AddressSanitizer and UndefinedBehaviorSanitizer. It stops at the
# first finding, and names the file that repeats it. The corpus in build-address/corpus grows from run to run.
# usage: fuzz.sh [MINUTES FOR EACH TARGET [load|run]]
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

record_cases
build_sanitized address ortolan_fuzz_load ortolan_fuzz_run
cd build-address
# Together with a plain schedule that counts only new edges, this doubles the speed.
export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=64:detect_stack_use_after_return=0
for target in ${2:-load run}; do
  step "Fuzzing '$target'"
  mkdir -p "corpus/$target" findings
  find "$build/cases" -type f -size -8192c -exec cp -t "corpus/$target" {} +
  "./ortolan_fuzz_$target" "corpus/$target" -max_total_time=$((${1:-20} * 60)) -max_len=8192 -timeout=60 \
    -entropic=0 -use_counters=0 -mutate_depth=2 -reload=0 \
    -artifact_prefix=findings/ -print_funcs=0 -print_final_stats=1
done
