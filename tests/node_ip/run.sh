#!/usr/bin/env bash
# Runs `kubelet.node-ip` on the kernel's real addresses, in network namespaces with no way out.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/test-tools.sh
. scripts/test-tools.sh

scripts/install-packages.sh node-ip
test_as_root node_ip "$@"
