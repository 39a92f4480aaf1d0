#!/usr/bin/env bash
# Runs doctor against a real kube-apiserver and a real Keystone, in a network namespace with no way out.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

# Keystone comes from PyPI, since Debian's package would start a service.
for packages in check cloud-conf; do scripts/install-packages.sh $packages; done
wanted=tests/doctor/tools/requirements.txt
export NOVANODE_KEYSTONE=$cache/doctor/venv NOVANODE_READ_GCFG=$cache/doctor/read-gcfg
installed=$NOVANODE_KEYSTONE/installed.txt
cmp --silent $wanted "$installed" || {
  /usr/bin/python3 -m venv --clear "$NOVANODE_KEYSTONE"
  "$NOVANODE_KEYSTONE/bin/pip" install --quiet --disable-pip-version-check --requirement $wanted
  cp $wanted "$installed"
}
for lint in "ruff format --diff" "ruff check"; do
  # shellcheck disable=SC2086 # A program and its arguments.
  "$NOVANODE_KEYSTONE"/bin/$lint --quiet --no-cache --line-length 120 tests/doctor/tools
done
"$NOVANODE_KEYSTONE/bin/mypy" --strict --no-error-summary --cache-dir "$cache/doctor/mypy" tests/doctor/tools

GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$cache/cloud-conf/go-cache GOFLAGS='' CGO_ENABLED=0 \
  go build -o "$NOVANODE_READ_GCFG" tests/cloud_conf/tools/read_gcfg.go

# The servers outlive every test, so their files are removed here. After a failure they stay, for their logs.
NOVANODE_SCRATCH=$(mktemp -d)
KUBERNETES_BIN=$(scripts/find-kubernetes.sh)
NOVANODE_OLD_KUBELET_BIN=$(scripts/find-kubernetes.sh old)
export NOVANODE_SCRATCH KUBERNETES_BIN NOVANODE_OLD_KUBELET_BIN
cargo test --locked --config "target.'cfg(all())'.runner = ['$PWD/scripts/as-root.sh']" --test doctor -- "$@" ||
  fail "the servers' logs are in $NOVANODE_SCRATCH"
as_root rm -rf "$NOVANODE_SCRATCH"
