#!/usr/bin/env bash
# Holds the examples against the programs that read them: cloud-init, OpenTofu and Heat.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

tools=tests/examples/tools
built=$cache/examples
venv=$built/venv
scripts/install-packages.sh examples
mkdir -p "$built"

# Unpacked and not installed, which would have it configure this machine at the next boot.
unpack_cloud_init() (
  cd "$1"
  apt-get download -qq cloud-init || { as_root apt-get update -qq && apt-get download -qq cloud-init; }
  # Newer releases have moved the program there.
  if apt-cache show cloud-init-base >/dev/null 2>&1; then apt-get download -qq cloud-init-base; fi
  for package in *.deb; do dpkg --extract "$package" .; done
)

# Leaves bin/tofu, and the OpenStack provider in providers/, where OpenTofu finds it without a network.
fetch_opentofu() {
  local providers=$1/providers/registry.opentofu.org/terraform-provider-openstack
  mkdir -p "$providers" "$1/bin"
  if command -v micromamba >/dev/null && micromamba create --yes --quiet --prefix "$1/conda" --override-channels \
    --channel conda-forge opentofu=1.11 terraform-provider-openstack; then
    mv "$1/conda/bin/tofu" "$1/bin"
    mv "$1"/conda/plugins/*/*/openstack "$providers"
    rm -rf "$1/conda"
  else
    cp "$(command -v tofu)" "$1/bin" || fail "this test needs micromamba or OpenTofu's tofu, 1.8 or later"
    tofu -chdir=docs/examples providers mirror "$1/providers"
  fi
}

# Under another name until it is whole, so that an interrupted download does not look complete.
provide() {
  [ ! -d "$built/$1" ] || return 0
  rm -rf "$built/partial"
  mkdir "$built/partial"
  "$2" "$built/partial"
  mv "$built/partial" "$built/$1"
}

provide cloud-init unpack_cloud_init
provide opentofu fetch_opentofu
"$built/opentofu/bin/tofu" fmt -check -diff docs/examples "$tools"

if ! cmp --silent "$tools/requirements.txt" "$venv/requirements.txt"; then
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$tools/requirements.txt"
  cp "$tools/requirements.txt" "$venv"
fi
"$venv/bin/ruff" format --quiet --no-cache --line-length 120 --diff "$tools"
"$venv/bin/ruff" check --quiet --no-cache --line-length 120 "$tools"
# Heat has no type annotations.
"$venv/bin/mypy" --strict --ignore-missing-imports --no-error-summary --cache-dir "$built/mypy-cache" "$tools"

export NOVANODE_EXAMPLE_TOOLS=$built
cargo test --locked --config "target.'cfg(all())'.runner = ['$PWD/scripts/as-root.sh']" --test examples -- "$@"
