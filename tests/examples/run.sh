#!/usr/bin/env bash
# Holds the examples against the programs that read them: cloud-init, OpenTofu, Heat, promtool and a schema validator.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/test-tools.sh
. scripts/test-tools.sh

tofu_version=1.11.5
project=$PWD
tools=tests/examples/tools
built=$cache/examples
scripts/install-packages.sh examples
mkdir -p "$built"

# Unpacked and not installed, which would have it configure this machine at the next boot.
unpack_cloud_init() {
  apt-get download -qq cloud-init || { as_root apt-get update -qq && apt-get download -qq cloud-init; }
  # Newer releases have moved the program there.
  if apt-cache show cloud-init-base >/dev/null 2>&1; then apt-get download -qq cloud-init-base; fi
  for package in *.deb; do dpkg --extract "$package" .; done
}

# Unpacked too, since their packages would start a service.
unpack_prometheus() {
  local packages=(prometheus prometheus-node-exporter)
  # Newer releases have promtool in a package of its own.
  if apt-cache show promtool 2>/dev/null | grep --quiet .; then packages[0]=promtool; fi
  apt-get download -qq "${packages[@]}" || { as_root apt-get update -qq && apt-get download -qq "${packages[@]}"; }
  for package in *.deb; do dpkg --extract "$package" .; done
}

opentofu_from_conda_forge() {
  local providers=providers/registry.opentofu.org/terraform-provider-openstack
  command -v micromamba >/dev/null &&
    micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels --channel conda-forge \
      "opentofu=$tofu_version" terraform-provider-openstack &&
    mkdir -p "$providers" && mv conda/plugins/*/*/openstack "$providers" && mv conda/bin/tofu . && rm -rf conda
}

opentofu_from_releases() {
  local url=https://github.com/opentofu/opentofu/releases/download/v$tofu_version archive
  archive=tofu_${tofu_version}_linux_$(dpkg --print-architecture).tar.gz
  curl --fail --silent --show-error --location --retry 3 --remote-name-all "$url/$archive" "$url/tofu_${tofu_version}_SHA256SUMS"
  sha256sum --check --quiet --ignore-missing "tofu_${tofu_version}_SHA256SUMS"
  tar --extract --no-same-owner --file "$archive" tofu
  ./tofu -chdir="$project/docs/examples" providers mirror "$PWD/providers"
}

# Leaves tofu, and the OpenStack provider in providers/, where it is found without a network.
fetch_opentofu() {
  opentofu_from_conda_forge || opentofu_from_releases
}

# Under another name until it is whole, so that an interrupted download does not look complete.
provide() {
  [ ! -d "$built/$1" ] || return 0
  rm -rf "$built/partial"
  mkdir "$built/partial"
  (cd "$built/partial" && "$2")
  mv "$built/partial" "$built/$1"
}

provide cloud-init unpack_cloud_init
provide prometheus unpack_prometheus
provide opentofu fetch_opentofu
"$built/opentofu/tofu" fmt -check -diff docs/examples "$tools"

# Heat has no type annotations.
python_tools "$tools" "$built/venv" --ignore-missing-imports

export NOVANODE_EXAMPLE_TOOLS=$built
test_as_root examples "$@"
