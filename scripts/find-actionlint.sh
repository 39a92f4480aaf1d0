#!/usr/bin/env bash
# Prints the path of actionlint, and fetches it if need be: from conda-forge through micromamba, else its own releases.
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

version=1.7.12
prefix=$cache/actionlint-$version

from_conda_forge() {
  command -v micromamba >/dev/null &&
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "actionlint=$version"
}

from_releases() {
  local url=https://github.com/rhysd/actionlint/releases/download/v$version archive
  archive=actionlint_${version}_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz
  "$(dirname "$0")/install-packages.sh" download
  mkdir -p "$prefix/bin"
  cd "$prefix"
  curl --fail --silent --show-error --location --retry 3 --remote-name-all "$url/$archive" "$url/actionlint_${version}_checksums.txt"
  sha256sum --check --quiet --ignore-missing "actionlint_${version}_checksums.txt"
  tar --extract --no-same-owner --directory bin --file "$archive" actionlint
}

command -v actionlint && exit
if [ ! -x "$prefix/bin/actionlint" ]; then
  rm -rf "$prefix"
  from_conda_forge >&2 || from_releases >&2
fi
echo "$prefix/bin/actionlint"
