#!/usr/bin/env bash
# Prints a folder that holds the Kubernetes programs for the guest tests, and fetches them if need be:
# from $KUBERNETES_BIN, else conda-forge through micromamba, else the projects' own releases.
# With the argument "old" it does the same for an old kubelet alone, and $OLD_KUBELET_BIN names the folder.
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

version=${KUBERNETES_VERSION:-1.34.3}
etcd_release=v3.6.5
kubernetes_url=${KUBERNETES_RELEASE_URL:-https://dl.k8s.io/release}
etcd_url=${ETCD_RELEASE_URL:-https://github.com/etcd-io/etcd/releases/download}
programs=(kubelet kubeadm kubectl kube-apiserver kube-controller-manager kube-scheduler)
conda_packages=("kubernetes-node=$version" "kubernetes-server=$version" "kubernetes-client=$version" etcd)
etcd=etcd
variable=KUBERNETES_BIN
if [ "${1:-}" = old ]; then
  version=1.30.3 programs=(kubelet) etcd='' variable=OLD_KUBELET_BIN
  conda_packages=("kubernetes-node=$version")
fi
prefix=$cache/kubernetes-$version

missing_from() {
  for program in "${programs[@]}" $etcd; do
    [ -x "$1/$program" ] || printf '%s ' "$program"
  done
}

from_conda_forge() {
  command -v micromamba >/dev/null &&
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${conda_packages[@]}"
}

download() {
  curl --fail --silent --show-error --location --retry 3 "$@" || fail "cannot download ${*: -1}; $variable can name a folder instead"
}

download_etcd() {
  local archive=etcd-$etcd_release-linux-amd64
  download --output "$archive.tar.gz" "$etcd_url/$etcd_release/$archive.tar.gz"
  download "$etcd_url/$etcd_release/SHA256SUMS" | sha256sum --check --quiet --ignore-missing
  tar --extract --no-same-owner --strip-components 1 --file "$archive.tar.gz" "$archive/etcd"
  rm "$archive.tar.gz"
}

from_releases() {
  local url
  mkdir -p "$prefix/bin"
  cd "$prefix/bin"
  for program in "${programs[@]}"; do
    url=$kubernetes_url/v$version/bin/linux/amd64/$program
    download --output "$program" "$url"
    echo "$(download "$url.sha256")  $program" | sha256sum --check --quiet
  done
  [ -z "$etcd" ] || download_etcd
  # Last, so that an interrupted download does not look complete.
  chmod +x "${programs[@]}"
}

if [ -n "${!variable:-}" ]; then
  folder=$(realpath "${!variable}")
else
  folder=$prefix/bin
  if [ -n "$(missing_from "$folder")" ]; then
    echo "fetching Kubernetes $version into $prefix" >&2
    rm -rf "$prefix"
    from_conda_forge >&2 || from_releases >&2
  fi
fi

missing=$(missing_from "$folder")
[ -z "$missing" ] || fail "$folder lacks: $missing"
echo "$folder"
