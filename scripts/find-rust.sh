#!/usr/bin/env bash
# Prints a folder with a cargo and a rustc that can build for a target, and fetches what is missing: the installed
# Rust if it can, else our oldest supported Rust from conda-forge through micromamba, else `rustup target add`.
# Usage: find-rust.sh TARGET
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

target=$1
version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml").0
prefix=$cache/rust-$version-$target
installed=$(dirname "$(command -v rustc)")

has_target() {
  [ -x "$1/rustc" ] && [ -d "$("$1/rustc" --print target-libdir --target "$target")" ]
}

from_conda_forge() {
  command -v micromamba >/dev/null || return
  echo "fetching Rust $version into $prefix"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "rust=$version" "rust-std-$target=$version"
}

if has_target "$installed"; then
  echo "$installed"
elif has_target "$prefix/bin" || from_conda_forge >&2; then
  echo "$prefix/bin"
else
  rustup target add "$target" >&2 || fail "no Rust standard library for $target; install rustup or micromamba"
  echo "$installed"
fi
