# shellcheck shell=bash
# Makes all that a guest needs, and names it for cargo's programs. Source it at the project's top.

export NOVANODE_SYSTEM=${NOVANODE_SYSTEM:-debian12}
guest_architecture=amd64
scripts/install-packages.sh guest
if [[ $NOVANODE_SYSTEM = *-arm64 ]]; then
  guest_architecture=arm64
  scripts/install-packages.sh arm64-guest
fi

KUBERNETES_BIN=$(scripts/find-kubernetes.sh)
NOVANODE_OLD_KUBELET=$(scripts/find-kubernetes.sh old)/kubelet
NOVANODE_GUEST_IMAGE=$(tests/guest/image/build.sh "$KUBERNETES_BIN" "$NOVANODE_SYSTEM")
if [ -z "${NOVANODE_DEB:-}" ]; then
  NOVANODE_DEB=$(echo dist/novanode_*_"$guest_architecture".deb)
  NOVANODE_DIST=$(realpath dist)
  # The same program as a later revision, to upgrade to.
  NOVANODE_NEXT=$(realpath "${CARGO_TARGET_DIR:-target}")/next-revision
  packaging/build.sh native 2 "$NOVANODE_NEXT" >/dev/null
  export NOVANODE_DIST NOVANODE_NEXT
fi
NOVANODE_DEB=$(realpath --canonicalize-existing "$NOVANODE_DEB")
cargo build --locked --example udev-reader
NOVANODE_UDEV_READER=$(realpath "${CARGO_TARGET_DIR:-target}/debug/examples/udev-reader")
export KUBERNETES_BIN NOVANODE_OLD_KUBELET NOVANODE_GUEST_IMAGE NOVANODE_DEB NOVANODE_UDEV_READER
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$PWD/scripts/as-root.sh
