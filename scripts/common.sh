# shellcheck shell=bash
# Shared by the set-up scripts.

cache=${NOVANODE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/novanode}
mkdir -p "$cache"

fail() {
  echo "$*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Of the two that we ship, the one that this machine is not.
other_architecture() {
  if [ "$(uname -m)" = aarch64 ]; then echo x86_64; else echo aarch64; fi
}
