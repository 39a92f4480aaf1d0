#!/usr/bin/env bash
# Holds cloud.conf against the programs that have the last word: Go's gcfg, openstacksdk, bash and kube-apiserver.
# Usage: run.sh [part of a test's name]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

tools=tests/cloud_conf/tools
built=$cache/cloud-conf
venv=$built/venv
scripts/install-packages.sh cloud-conf

# Debian keeps Go libraries in a GOPATH, so nothing is downloaded.
export GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$built/go-cache GOFLAGS='' CGO_ENABLED=0
unformatted=$(gofmt -l "$tools")
[ -z "$unformatted" ] || fail "run gofmt -w on $unformatted"
go vet "$tools/read_gcfg.go"
go build -o "$built/read-gcfg" "$tools/read_gcfg.go"

if ! cmp --silent "$tools/requirements.txt" "$venv/requirements.txt"; then
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$tools/requirements.txt"
  # Last, so that an interrupted install does not look complete.
  cp "$tools/requirements.txt" "$venv"
fi
"$venv/bin/ruff" format --quiet --no-cache --line-length 120 --diff "$tools"
"$venv/bin/ruff" check --quiet --no-cache --line-length 120 "$tools"
"$venv/bin/mypy" --strict --no-error-summary --cache-dir "$built/mypy-cache" "$tools"

KUBERNETES_BIN=$(scripts/find-kubernetes.sh)
export KUBERNETES_BIN NOVANODE_READ_GCFG=$built/read-gcfg NOVANODE_PYTHON=$venv/bin/python
cargo test --locked --config "target.'cfg(all())'.runner = ['$PWD/scripts/as-root.sh']" --test cloud_conf -- "$@"
