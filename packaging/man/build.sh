#!/usr/bin/env bash
# Writes novanode.8 and novanode.yaml.5 into FOLDER, from the pages in docs/.
# Usage: build.sh VERSION FOLDER
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh
version=$1 folder=$2

# A page's section with its subsections, less its heading.
section() {
  grep -qxF "## $2" "$1" || fail "$1 has no section \"$2\", which a man page is made from"
  awk -v heading="## $2" '/^## / { inside = $0 == heading; if (inside) next } inside' "$1"
}

command_page() {
  cat packaging/man/novanode.8.start.md
  sed -n '/^## /,$p' docs/commands.md
  printf '\n## Exit status\n'
  section docs/boot.md 'Exit codes'
  printf '\n## Units\n'
  section docs/boot.md Units
  printf '\n## Files\n'
  section docs/boot.md Files
  printf '\n'
  cat packaging/man/novanode.8.end.md
}

config_page() {
  printf '## Name\n\nnovanode.yaml - the config of novanode\n\n## Description\n'
  sed 1d docs/config.md
  printf '\n## Cloud-config keys\n'
  section docs/cloud-conf.md Config
  printf '\n## See also\n\n**novanode**(8), and the example in /usr/share/doc/novanode/examples.\n'
}

convert() {
  awk -f packaging/man/adapt.awk |
    lowdown -s -Tman --out-no-smarty --parse-no-autolink --parse-no-super -M "title=${1^^}" -M "section=$2" \
      -M "source=novanode $version" -M "date=$(date --utc --date "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}" +%F)" |
    sed -z -E -f packaging/man/tidy.sed >"$folder/$1.$2"
}

command_page | convert novanode 8
config_page | convert novanode.yaml 5
