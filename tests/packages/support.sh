# shellcheck shell=bash
# What the tests of the packages share. Each runs at the project's top, on what `make release` left in dist/.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/toolchain.sh
. scripts/toolchain.sh native

scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT

passed() {
  echo "ok: $*"
}

# Usage: says TEXT COMMAND...
says() {
  local output
  output=$("${@:2}" 2>&1) || fail "${*:2} failed: $output"
  [[ $output == *"$1"* ]] || fail "${*:2} did not say \"$1\": $output"
}

# Usage: same WHAT EXPECTED FOUND
same() {
  diff --unified --label expected --label found <(echo "$2") <(echo "$3") >&2 || fail "wrong: $1"
}

# Usage: unpack PACKAGE FOLDER
unpack() {
  mkdir -p "$2"
  case $1 in
    *.deb) dpkg-deb --extract "$1" "$2" ;;
    *.rpm) rpm2cpio "$1" | cpio --quiet --extract --make-directories --directory "$2" ;;
  esac
}

# The work tree, with new times and the present umask, and without what was built.
copy_source() {
  mkdir -p "$1"
  tar --create --anchored --exclude ./.git --exclude ./target --exclude ./dist . |
    tar --extract --touch --no-same-permissions --no-same-owner --directory "$1"
}
