#!/usr/bin/env bash
# Runs the guest tests on the packages in dist/, or on the deb in NOVANODE_DEB. Arguments go to the test program.
# NOVANODE_SYSTEM names a folder in image/systems.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

skipped=()
if [ -n "${NOVANODE_RELEASED_DEB:-}" ]; then
  NOVANODE_RELEASED_DEB=$(realpath --canonicalize-existing "$NOVANODE_RELEASED_DEB")
else
  # `make upgrade-test` runs it.
  skipped+=(--skip upgrade::)
fi
if [ -n "${NOVANODE_DEB:-}" ] && [ $# = 0 ]; then
  echo "leaving out tests/guest/packages.rs, which needs the rpm and the bare binary too" >&2
  skipped+=(--skip packages::)
fi

# shellcheck source=tests/guest/prepare.sh
. tests/guest/prepare.sh

# Each test in systems/ is for one system. Any other test can be asked for on any x86-64 system that has its tools.
case $NOVANODE_SYSTEM in
  debian13-selinux) own=(systems::selinux::) ;;
  debian13-dnf) own=(systems::dnf::) ;;
  debian13-arm64) own=(systems::arm64::) ;;
  debian11) own=(gates:: links:: packages::the_deb services::) ;;
  *) own=() skipped+=(--skip systems::) ;;
esac
if [ $# = 0 ]; then
  # `make soak-test` runs these.
  skipped+=(--skip soak::)
  # `make long-guest-test` runs these.
  skipped+=(--skip interruptions:: --skip packages::the_rpm)
  # `make layers-test` runs these.
  skipped+=(--skip layers::)
  set -- "${own[@]}"
fi

# Each guest notes here the scenarios that it plays.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export NOVANODE_PLAYED=$scratch/played

cargo test --locked --test guest -- --nocapture "${skipped[@]}" "$@"
if [ -n "${NOVANODE_SCENARIO:-}" ] && [ ! -s "$NOVANODE_PLAYED" ]; then
  fail "those guests have no scenario with \"$NOVANODE_SCENARIO\" in its name"
fi
