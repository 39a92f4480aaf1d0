SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: build packages demo test check lint quick-test cloud-conf-test doctor-test examples-test guest-test

# With an explicit target, the flag reaches the program and not the build scripts.
TARGET := $(shell uname -m)-unknown-linux-gnu
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
LARGEST_BINARY := 6000000
SHELL_SCRIPTS = $(shell grep -rlE '^\#!.*sh$$|^\# shellcheck shell' .ci demo packaging scripts tests)

build:
	scripts/install-packages.sh build
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target $(TARGET)
	install -D -m 755 $(TARGET_DIR)/$(TARGET)/release/novanode dist/novanode
	@LC_ALL=C readelf --dynamic dist/novanode | awk '/NEEDED/ { print "dist/novanode is not static"; exit 1 }'
	@stat -c %s dist/novanode | awk '$$1 > $(LARGEST_BINARY) { print "dist/novanode has grown to " $$1 " bytes"; exit 1 }'

packages: build
	packaging/build-deb.sh

demo: build
	demo/run.sh dist/novanode

test: check demo cloud-conf-test doctor-test examples-test guest-test

check: lint quick-test

lint:
	scripts/install-packages.sh check
	cargo clippy --version && cargo fmt --version || rustup component add clippy rustfmt
	cargo fmt --check
	cargo clippy --locked --all-targets --test cloud_conf --test doctor --test examples --test guest -- -D warnings
	shellcheck --external-sources $(SHELL_SCRIPTS)

quick-test:
	scripts/install-packages.sh check
	cargo test --locked

cloud-conf-test:
	tests/cloud_conf/run.sh

doctor-test:
	tests/doctor/run.sh

examples-test:
	tests/examples/run.sh

# GUEST=name runs only the tests whose names hold that text.
guest-test: packages
	tests/guest/run.sh $(GUEST)
