#!/usr/bin/env bash
# Makes a draft release on GitHub from dist/, for the tag of this version.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/toolchain.sh
. scripts/toolchain.sh native

git tag --points-at HEAD | grep -qxF "v$version" || fail "Cargo.toml says $version, but this commit has no tag v$version"
[ -z "$(git status --porcelain)" ] || fail "the work tree differs from the tag v$version"
cd dist
sha256sum --check --quiet SHA256SUMS
mapfile -t files < <(cut -d ' ' -f 3 SHA256SUMS)
gh release create "v$version" --draft --verify-tag --generate-notes "${files[@]}" SHA256SUMS
