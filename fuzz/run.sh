#!/usr/bin/env bash
# Fuzzes each target in turn for FUZZ_SECONDS of CPU time, and stops at the first find.
# Usage: run.sh PROGRAM DIR [TARGET...]
set -euo pipefail

program=$1 dir=$2
shift 2
"$(dirname "$0")/seeds.sh" "$dir/seeds"
[ $# -gt 0 ] || set -- "$dir"/seeds/*

for target in "${@##*/}"; do
  log=$dir/$target.log
  mkdir -p "$dir/corpus/$target"
  # libFuzzer's own limits go by the clock, which says little on a busy machine. It ends cleanly on SIGTERM.
  FUZZ_TARGET=$target "$program" -timeout=300 -rss_limit_mb=1024 -print_final_stats=1 \
    -artifact_prefix="$dir/$target-" "$dir/corpus/$target" "$dir/seeds/$target" >"$log" 2>&1 &
  trap 'kill $! 2>/dev/null || true' EXIT
  seconds=0
  while [ "$seconds" -lt "${FUZZ_SECONDS:-600}" ]; do
    sleep 1
    if ! read -ra stat 2>/dev/null <"/proc/$!/stat"; then
      tail -n 30 "$log" >&2
      echo "$target: FAILED after $seconds s of CPU; see $log"
      exit 1
    fi
    seconds=$(((stat[13] + stat[14]) / $(getconf CLK_TCK)))
  done
  kill $!
  wait $! || true
  trap - EXIT
  awk -v start="$target: $seconds s of CPU," '
    $3 == "cov:" { edges = $4 }
    /number_of_executed_units/ { runs = $2 }
    END { print start, runs, "executions,", edges, "edges, nothing found" }' "$log"
done
