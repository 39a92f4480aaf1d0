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
