#!/usr/bin/env bash
# Puts the deb, the rpm, the bare binary and its notices for one architecture into dist/, and renews the checksums.
# It packs what scripts/build.sh has built.
# Usage: build.sh native|other [REVISION FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-packages.sh packages
# shellcheck source=scripts/toolchain.sh
. scripts/toolchain.sh "$@"

# Nothing of the builder's may show in the result.
umask 022
export LC_ALL=C.UTF-8 TZ=UTC
if [ -z "${SOURCE_DATE_EPOCH:-}" ]; then
  # A source archive has no history, but gives its files the commit's time.
  if [ -e .git ]; then SOURCE_DATE_EPOCH=$(git log -1 --format=%ct); else SOURCE_DATE_EPOCH=$(stat -c %Y Cargo.toml); fi
fi
export SOURCE_DATE_EPOCH

# To dpkg and rpm, only ~ makes a release candidate older than its release.
package_version=${version//-/\~}
revision=${2:-1} dist=${3:-dist}
maintainer='novanode maintainers <maintainers@novanode.invalid>'
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
generated=$work/generated

# Prints a template with each @NAME@ replaced, given NAME=value.
fill() {
  local text setting
  text=$(cat "$1")
  for setting in "VERSION=$package_version" "REVISION=$revision" "MAINTAINER=$maintainer" "${@:2}"; do
    text=${text//"@${setting%%=*}@"/"${setting#*=}"}
  done
  echo "$text"
}

generate() {
  mkdir "$generated"
  cp "$binary" "$generated/novanode"
  for shell in bash fish zsh; do
    dist/novanode --root "$work" completions $shell >"$generated/completions.$shell"
  done
  cargo run --quiet --locked --manifest-path packaging/man/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}/man" \
    --example man-pages -- "$version" "$(date --date "@$SOURCE_DATE_EPOCH" +%F)" "$generated"
  packaging/notices.sh "$1" "$generated"
  fill packaging/deb/changelog "DATE=$(date --rfc-email --date "@$SOURCE_DATE_EPOCH")" >"$generated/changelog"
}

# Lays out packaging/files for one kind of package in $work/KIND.
stage() {
  local root=$work/$1 mode source destination kind
  while read -r mode source destination kind; do
    [ "${kind:-$1}" = "$1" ] || continue
    source=${source/#generated/$generated}
    mkdir -p "$root${destination%/*}"
    # shellcheck disable=SC2086 # The source for a folder is a pattern.
    case $mode:$destination in
      link:*) ln -s "$source" "$root$destination" ;;
      */) install -m "$mode" $source "$root$destination" ;;
      *.gz) gzip -9 --no-name <"$source" | install -m "$mode" /dev/stdin "$root$destination" ;;
      *) install -m "$mode" "$source" "$root$destination" ;;
    esac
  done < <(grep -v '^#' packaging/files)
}

set_times() {
  find "$1" -exec touch --no-dereference --date "@$SOURCE_DATE_EPOCH" {} +
}

build_deb() {
  local root=$work/deb size built_using
  stage deb
  # Counted as dpkg-gencontrol does; du's answer depends on the filesystem.
  size=$(find "$root" -printf '%y %s\n' | awk '{ sum += $1 == "f" ? int(($2 + 1023) / 1024) : 1 } END { print sum }')
  built_using=$(awk '{ printf "%s%s (= %s)", (NR > 1 ? ", " : ""), $1, $2 }' "$generated/sources")
  mkdir "$root/DEBIAN"
  fill packaging/deb/control "ARCHITECTURE=$debian_architecture" "SIZE=$size" "BUILT_USING=$built_using" >"$root/DEBIAN/control"
  (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
  install -m 755 packaging/deb/{postinst,prerm,postrm} "$root/DEBIAN/"
  set_times "$root"
  dpkg-deb --root-owner-group -Zxz --build "$root" "$work/novanode_$package_version-${revision}_$debian_architecture.deb" >/dev/null
}

build_rpm() {
  local root=$work/rpm bundled
  stage rpm
  set_times "$root"
  # Of the folders, only those with our name are ours.
  find "$root" \( ! -type d -printf '/%P\n' \) -o -printf '%%dir /%P\n' | sort |
    sed -E '\,^%dir ,{\,/novanode(/|$),!d}; s,^/usr/share/licenses/,%license &,; s,^/usr/share/(doc|man)/,%doc &,' >"$work/files"
  bundled=$(awk '{ sub(/^[0-9]+:/, "", $2); sub(/-.*/, "", $2); print "Provides: bundled(" $1 ") = " $2 }' "$generated/sources")
  fill packaging/rpm/novanode.spec "DATE=$(date --date "@$SOURCE_DATE_EPOCH" '+%a %b %d %Y')" "BUNDLED=$bundled" \
    "LICENSE=$(cat "$generated/license")" "FILES=$(cat "$work/files")" >"$work/novanode.spec"
  # Another HOME keeps the builder's ~/.rpmmacros out.
  HOME=$work STAGED=$root rpmbuild -bb --quiet --target "$architecture-linux" \
    --define "_topdir $work/rpmbuild" --define "_rpmdir $work" "$work/novanode.spec" >/dev/null
}

generate "$1"
build_deb
build_rpm

bare=novanode-$version-linux-$architecture
mkdir -p "$dist"
rm -f "$dist"/novanode_*_"$debian_architecture".deb "$dist"/novanode-*"$architecture"*
install -m 644 "$work"/*.deb "$work/$architecture"/*.rpm "$dist/"
install -m 755 "$binary" "$dist/$bare"
install -m 644 "$generated/NOTICES" "$dist/$bare.NOTICES.txt"
cd "$dist"
sha256sum novanode[-_]* | tee SHA256SUMS
