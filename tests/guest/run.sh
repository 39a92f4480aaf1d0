#!/usr/bin/env bash
# Runs the guest tests on the packages in dist/. Arguments go to the test program.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=tests/guest/prepare.sh
. tests/guest/prepare.sh
cargo test --locked --test guest -- --nocapture "$@"
