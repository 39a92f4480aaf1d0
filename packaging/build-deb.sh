#!/usr/bin/env bash
# Packs dist/novanode with its rules and units into dist/novanode_<version>_<architecture>.deb.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-1
architecture=$(dpkg --print-architecture)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

grep -v '^#' packaging/files | while read -r mode source destination; do
  mkdir -p "$root$(dirname "$destination")"
  if [ "$mode" = link ]; then ln -s "$source" "$root$destination"; else install -m "$mode" "$source" "$root$destination"; fi
done

size=$(du --summarize --apparent-size --block-size=1K "$root" | cut -f1)
mkdir "$root/DEBIAN"
sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$size/" packaging/deb/control >"$root/DEBIAN/control"
install -m 755 packaging/deb/{postinst,prerm} "$root/DEBIAN/"
rm -f dist/novanode_*_"$architecture".deb
dpkg-deb --root-owner-group -Zxz --build "$root" "dist/novanode_${version}_$architecture.deb"
