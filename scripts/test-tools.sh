# shellcheck shell=bash
# Shared by the test suites that need outside programs. Source it at the project's top.
# shellcheck source=scripts/common.sh
. scripts/common.sh

# Makes a Python environment from TOOLS/requirements.txt, and lints and type-checks TOOLS with it.
# Usage: python_tools TOOLS VENV [mypy's options]
python_tools() {
  local tools=$1 venv=$2
  if ! cmp --silent "$tools/requirements.txt" "$venv/requirements.txt"; then
    /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$tools/requirements.txt"
    # Last, so that an interrupted install does not look complete.
    cp "$tools/requirements.txt" "$venv"
  fi
  "$venv/bin/ruff" format --quiet --no-cache --line-length 120 --diff "$tools"
  "$venv/bin/ruff" check --quiet --no-cache --line-length 120 "$tools"
  "$venv/bin/mypy" --strict --no-error-summary --cache-dir "$venv/mypy-cache" "${@:3}" "$tools"
}

# Lints and builds the program that reads cloud.conf with Go's gcfg, and names it in NOVANODE_READ_GCFG.
gcfg_reader() {
  local source=tests/cloud_conf/tools/read_gcfg.go unformatted
  # Debian keeps Go libraries in a GOPATH, so nothing is downloaded.
  export GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$cache/cloud-conf/go-cache GOFLAGS='' CGO_ENABLED=0
  export NOVANODE_READ_GCFG=$cache/cloud-conf/read-gcfg
  unformatted=$(gofmt -l "$source")
  [ -z "$unformatted" ] || fail "run gofmt -w on $unformatted"
  go vet "$source"
  go build -o "$NOVANODE_READ_GCFG" "$source"
}

# Only the test program runs as root, and not the build.
# Usage: test_as_root SUITE [its arguments]
test_as_root() {
  cargo test --locked --config "target.'cfg(all())'.runner = ['$PWD/scripts/as-root.sh']" --test "$1" -- "${@:2}"
}
