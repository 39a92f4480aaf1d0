#!/usr/bin/env bash
# Tests what `make release` left in dist/.
# Usage: run.sh [NAME...], where NAME.sh is a test in this folder
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

scripts/install-packages.sh package-test
[ $# -gt 0 ] || set -- contents lint scratch-root cargo-install
for name in "$@"; do
  echo "== $name"
  SECONDS=0
  case $name in
    scratch-root) as_root unshare --net "tests/packages/$name.sh" ;;
    *) "tests/packages/$name.sh" ;;
  esac
  echo "$name took $SECONDS s"
done
echo "packages: $# passed, 0 failed"
