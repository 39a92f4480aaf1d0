#!/usr/bin/env bash
# Runs doctor against a real kube-apiserver and a real Keystone, in a network namespace with no way out.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/test-tools.sh
. scripts/test-tools.sh

# Keystone comes from PyPI, since Debian's package would start a service.
for packages in check cloud-conf; do scripts/install-packages.sh $packages; done
export NOVANODE_KEYSTONE=$cache/doctor/venv
python_tools tests/doctor/tools "$NOVANODE_KEYSTONE"
gcfg_reader

# The servers outlive every test, so their files are removed here. After a failure they stay, for their logs.
NOVANODE_SCRATCH=$(mktemp -d)
KUBERNETES_BIN=$(scripts/find-kubernetes.sh)
NOVANODE_OLD_KUBELET_BIN=$(scripts/find-kubernetes.sh old)
export NOVANODE_SCRATCH KUBERNETES_BIN NOVANODE_OLD_KUBELET_BIN
test_as_root doctor "$@" ||
  fail "the servers' logs are in $NOVANODE_SCRATCH"
as_root rm -rf "$NOVANODE_SCRATCH"
