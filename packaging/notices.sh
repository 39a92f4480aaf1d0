#!/usr/bin/env bash
# Gathers the licences of everything that is linked into the binary, from what it was built with. Writes to FOLDER:
#   NOTICES  the texts
#   sources  the source package and version of each C library
#   license  all the licences as one SPDX expression
# Usage: notices.sh native|other FOLDER
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
# shellcheck source=scripts/toolchain.sh
. scripts/toolchain.sh "$1"
folder=$2
export LC_ALL=C.UTF-8

rule=$(printf '=%.0s' {1..79})
heading() {
  printf '\n%s\n%s\n%s\n\n' "$rule" "$*" "$rule"
}

# Most crates carry the same few texts.
declare -A first_seen
text_once() {
  local sum
  sum=$(sha256sum <"$2")
  if [ -n "${first_seen[$sum]:-}" ]; then
    echo "The same text as ${first_seen[$sum]}, above."
  else
    first_seen[$sum]=$1
    tr -d '\r' <"$2"
  fi
}

# Name, version, licence and folder, between tabs. `cargo metadata` alone would count those that only tests use.
linked_crates() {
  local linked
  linked=$(cargo tree --locked --target "$target" --edges normal,no-proc-macro --prefix none | cut -d ' ' -f 1,2)
  cargo metadata --locked --format-version 1 --filter-platform "$target" | jq --raw-output --arg linked "$linked" '
    .packages[] | select(.source and ("\(.name) v\(.version)" | IN($linked | split("\n")[])))
    | [.name, .version, .license // error("\(.name) names no licence"), (.manifest_path | rtrimstr("/Cargo.toml"))]
    | @tsv' | sort
}

crate_notices() {
  local name release license directory texts text
  while IFS=$'\t' read -r name release license directory; do
    heading "The crate $name $release: $license"
    texts=$(find "$directory" -type f -regextype posix-extended \
      -iregex '.*/((un)?licen[cs]e|copying|copyright|notice|licenses/)[^/]*' ! -name '*.rs' -printf '%P\n' | sort)
    [ -n "$texts" ] || fail "the crate $name $release holds no licence text"
    while read -r text; do
      printf -- '\n--- %s\n\n' "$text"
      text_once "$text of $name $release" "$directory/$text"
    done <<<"$texts"
  done <<<"$crates"
}

rust_notices() {
  local notices
  notices=$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html
  [ -f "$notices" ] || fail "$notices is missing; packages need a Rust from rustup or conda-forge"
  heading "The standard library of $(rustc --version)"
  sed -E 's/<[^>]*>//g; s/&(lt|#60);/</g; s/&(gt|#62);/>/g; s/&(quot|#34);/"/g; s/&#(39|x27);/'\''/g; s/&(amp|#38);/\&/g
    s/^\s+//; s/\s+$//' "$notices" | cat --squeeze-blank
}

# Source package, its version and its copyright file, for a package of this machine or of the sysroot.
installed() {
  echo "$(dpkg-query --show --showformat '${source:Package} ${source:Version}' "$1") /usr/share/doc/${1%:*}/copyright"
}
library() {
  if [ -z "$sysroot" ]; then
    installed "$1:$debian_architecture"
  else
    echo "$(grep "^$1 " "$sysroot/sources" | cut -d ' ' -f 2,3) $sysroot/usr/share/doc/$1/copyright"
  fi
}

crates=$(linked_crates)
libgcc=$(dpkg-query --search "$(realpath "$("$compiler" -print-libgcc-file-name)")")
libraries=$(library libc6-dev && library libblkid-dev && installed "${libgcc%%: *}")
cut -d ' ' -f 1,2 <<<"$libraries" | sort >"$folder/sources"
# shellcheck source=/dev/null
if [ -n "$sysroot" ]; then system='Debian GNU/Linux 12 (bookworm)'; else system=$(. /etc/os-release && echo "$PRETTY_NAME"); fi

{
  # Ours, glibc's and libblkid's, libgcc's, and the standard library's.
  printf '%s\n' Apache-2.0 LGPL-2.1-or-later 'GPL-3.0-or-later WITH GCC-exception-3.1' 'Apache-2.0 OR MIT' Unicode-3.0
  cut -f 3 <<<"$crates"
} | sed 's,/, OR ,g; s/^MIT OR Apache-2.0$/Apache-2.0 OR MIT/; /(/!s/ AND /\n/g' | sed '/ OR /s/.*/(&)/' | sort -u |
  awk '{ printf "%s%s", (NR > 1 ? " AND " : ""), $0 }' >"$folder/license"

{
  echo "Licence notices for novanode $version on $architecture"
  echo
  cat packaging/notices-preface.txt
  printf '\nThe C libraries are from %s. Their source packages:\n\n' "$system"
  sed 's/ /=/; s/^/  /' "$folder/sources"
  heading "novanode $version: Apache-2.0"
  text_once "novanode's own" LICENSE
  while read -r source release copyright; do
    heading "The source package $source $release"
    cat "$copyright"
  done <<<"$libraries"
  for license in LGPL-2.1 GPL-3; do
    heading "/usr/share/common-licenses/$license"
    cat /usr/share/common-licenses/$license
  done
  rust_notices
  crate_notices
} >"$folder/NOTICES"
