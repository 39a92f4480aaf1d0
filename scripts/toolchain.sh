# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this use the variables.
# Says what builds for the architecture in $1: "native" or "other". Source it at the project's top.
# shellcheck source=scripts/common.sh
. scripts/common.sh

case ${1:-} in
  native) architecture=$(uname -m) ;;
  other) architecture=$(other_architecture) ;;
  *) fail "usage: $0 native|other" ;;
esac
case $architecture in
  x86_64) debian_architecture=amd64 ;;
  aarch64) debian_architecture=arm64 ;;
  *) fail "novanode is built for x86_64 and aarch64, and this machine is $architecture" ;;
esac
target=$architecture-unknown-linux-gnu
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
binary=${CARGO_TARGET_DIR:-target}/$target/release/novanode

if [ "$1" = native ]; then
  compiler=cc sysroot=''
else
  scripts/install-packages.sh cross
  compiler=$architecture-linux-gnu-gcc
  sysroot=$(scripts/find-sysroot.sh "$debian_architecture")
  PATH=$(scripts/find-rust.sh "$target"):$PATH
fi
