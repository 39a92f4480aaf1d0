#!/usr/bin/env bash
# Runs the tests that need no guest on the other architecture's release binary, under QEMU's user mode.
# The test programs stay native and start it through a wrapper, so the kernel needs no binfmt entry.
# shellcheck source=tests/packages/support.sh
. "$(dirname "$0")/support.sh"

for packages in check cross-test; do scripts/install-packages.sh $packages; done
other=$(other_architecture)
install "${CARGO_TARGET_DIR:-target}/$other-unknown-linux-gnu/release/novanode" "$scratch/binary"
export NOVANODE_PROGRAM=$scratch/novanode
cat >"$NOVANODE_PROGRAM" <<WRAPPER
#!/bin/sh
echo >>"$scratch/runs/log"
exec $(command -v "qemu-$other") "$scratch/binary" "\$@"
WRAPPER
# Some tests run it as another user.
chmod 755 "$scratch" "$NOVANODE_PROGRAM"
mkdir -m 755 "$scratch/runs"

emulated() {
  install -m 666 /dev/null "$scratch/runs/log"
  SECONDS=0
  "$@"
  [ -s "$scratch/runs/log" ] || fail "$* never started the $other binary"
  passed "$* started the $other binary $(wc -l <"$scratch/runs/log") times, in $SECONDS s"
}

emulated cargo test --locked --test cli
emulated tests/cloud_conf/run.sh
emulated tests/doctor/run.sh
