#!/usr/bin/env bash
# Lints and type-checks the test cloud's Python, without installing or starting the cloud.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/test-tools.sh
. scripts/test-tools.sh

scripts/install-packages.sh python

# OpenStack's own modules are only in the scratch root.
python_tools tests/cloud/openstack/inside "$cache/cloud-lint" --ignore-missing-imports --allow-subclassing-any
