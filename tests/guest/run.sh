#!/usr/bin/env bash
# Runs the guest tests on the deb in dist/. Arguments go to the test program.
set -euo pipefail
cd "$(dirname "$0")/../.."

scripts/install-packages.sh guest
KUBERNETES_BIN=$(scripts/find-kubernetes.sh)
NOVANODE_OLD_KUBELET=$(scripts/find-kubernetes.sh old)/kubelet
NOVANODE_GUEST_IMAGE=$(tests/guest/image/build.sh "$KUBERNETES_BIN")
NOVANODE_DEB=$(realpath dist/novanode_*_amd64.deb)
cargo build --locked --example udev-reader
NOVANODE_UDEV_READER=$(realpath "${CARGO_TARGET_DIR:-target}/debug/examples/udev-reader")
export KUBERNETES_BIN NOVANODE_OLD_KUBELET NOVANODE_GUEST_IMAGE NOVANODE_DEB NOVANODE_UDEV_READER

CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$PWD/scripts/as-root.sh cargo test --locked --test guest -- --nocapture "$@"
