#!/usr/bin/env bash
# Cargo's runner for the tests that make a network namespace, so that only they run as root and the build does not.
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

mapfile -t settings < <(env | grep -E '^(NOVANODE_|KUBERNETES_|RUST_)')
as_root env "${settings[@]}" "$@"
