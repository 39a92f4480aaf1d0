#!/usr/bin/env bash
# A second build, in another folder and with another umask, time zone, locale and CARGO_HOME, gives the same bytes.
# To save time, the other architecture's binary is only packed again, unless NOVANODE_REBUILD_BOTH is set.
# shellcheck source=tests/packages/support.sh
. "$(dirname "$0")/support.sh"

first=$PWD
second=$scratch/another/folder
other_binary=$(other_architecture)-unknown-linux-gnu/release/novanode
built=$(realpath "${CARGO_TARGET_DIR:-target}")
ln -s "${CARGO_HOME:-$HOME/.cargo}" "$scratch/cargo"

umask 077
if [ -e .git ]; then
  git clone --quiet --no-checkout . "$second"
  copy_source "$second"
else
  copy_source "$second"
  touch --reference Cargo.toml "$second/Cargo.toml"
fi
cd "$second"
unset CARGO_TARGET_DIR
export CARGO_HOME=$scratch/cargo CARGO_TERM_QUIET=true TZ=XXX-13 LC_ALL=POSIX

make --silent packages >/dev/null
if [ -n "${NOVANODE_REBUILD_BOTH:-}" ]; then
  scripts/build.sh other
else
  install -D "$built/$other_binary" "target/$other_binary"
fi
packaging/build.sh other >/dev/null
same "the second build's checksums" "$(cat "$first/dist/SHA256SUMS")" "$(cat dist/SHA256SUMS)"
passed "$(wc -l <dist/SHA256SUMS) files are the same"
