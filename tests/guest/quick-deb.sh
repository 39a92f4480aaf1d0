#!/usr/bin/env bash
# Prints the path of a deb for the guest tests alone: a quick build of the program, with the units and rules.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/toolchain.sh
. scripts/toolchain.sh native

program=$(scripts/build.sh native quick)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
umask 022
chmod 755 "$root"

install -D -m 755 "$program" "$root/usr/bin/novanode"
while read -r mode source destination; do
  mkdir -p "$root${destination%/*}"
  if [ "$mode" = link ]; then
    ln -s "$source" "$root$destination"
  else
    install -m "$mode" "$source" "$root$destination"
  fi
done < <(awk '!/^#/ && $3 ~ "^/usr/lib/" && $4 != "rpm" { print $1, $2, $3 }' packaging/files)

install -D -m 755 -t "$root/DEBIAN" packaging/deb/{postinst,prerm,postrm}
sed -e "s/@VERSION@/${version//-/\~}/; s/@REVISION@/1+quick/; s/@ARCHITECTURE@/$debian_architecture/" \
  -e 's/@MAINTAINER@/nobody/; /@[A-Z_]*@/d' packaging/deb/control >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Znone --build "$root" "$program.deb" >/dev/null
echo "$program.deb"
