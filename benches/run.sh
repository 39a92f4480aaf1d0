#!/usr/bin/env bash
# Runs the benchmarks on what is in dist/. Arguments choose among them by a part of their names.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh bench
# shellcheck source=tests/guest/prepare.sh
. tests/guest/prepare.sh
# The program that is measured is the release build. The one that drives it need not be.
NOVANODE_PROGRAM=$PWD/dist/novanode cargo bench --locked --profile dev --bench peers -- "$@"
