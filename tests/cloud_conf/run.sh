#!/usr/bin/env bash
# Holds cloud.conf against the programs that have the last word: Go's gcfg, openstacksdk, bash and kube-apiserver.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/test-tools.sh
. scripts/test-tools.sh

venv=$cache/cloud-conf/venv
scripts/install-packages.sh cloud-conf
gcfg_reader
python_tools tests/cloud_conf/tools "$venv"

KUBERNETES_BIN=$(scripts/find-kubernetes.sh)
export KUBERNETES_BIN NOVANODE_PYTHON=$venv/bin/python
test_as_root cloud_conf "$@"
