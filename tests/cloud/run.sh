#!/usr/bin/env bash
# Runs the cloud tests on the deb in dist/, or on the one in NOVANODE_DEB. Arguments go to the test program.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

scripts/install-packages.sh cloud
kubernetes=$(scripts/find-kubernetes.sh)
NOVANODE_OPENSTACK_ROOT=$(tests/cloud/openstack/install.sh)
NOVANODE_CLOUD_IMAGES=$(tests/cloud/image/build.sh "$kubernetes" "$NOVANODE_OPENSTACK_ROOT")
NOVANODE_DEB=$(realpath --canonicalize-existing "${NOVANODE_DEB:-$(echo dist/novanode_*_amd64.deb)}")
export NOVANODE_OPENSTACK_ROOT NOVANODE_CLOUD_IMAGES NOVANODE_DEB

# Under emulation, and beside a control plane, a boot can take longer than the guests' ten minutes.
export NOVANODE_PATIENCE=${NOVANODE_PATIENCE:-1200}

# Only the cloud and the test program run as root, and not the build. The tests take turns among themselves.
runner="['$PWD/scripts/as-root.sh', '$PWD/tests/cloud/openstack/with-cloud.sh']"
cargo test --locked --config "target.'cfg(all())'.runner = $runner" --test cloud -- --nocapture --test-threads 8 "$@"
