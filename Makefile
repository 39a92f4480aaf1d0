SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: build cross-build packages cross-packages release publish docs demo
.PHONY: test check lint quick-test node-ip-test cloud-conf-test doctor-test examples-test package-test cross-test guest-test
.PHONY: selinux-test long-guest-test layers-test soak-test debian11-test dnf-test arm64-test cloud-lint cloud-test
.PHONY: guest-quick upgrade-test release-test soak bench fuzz

SHELL_SCRIPTS = $(shell grep -rlE --exclude='*.rs' '^\#!.*sh$$|^\# shellcheck shell' .ci benches demo docs fuzz packaging scripts tests)

build:
	scripts/build.sh native

cross-build:
	scripts/build.sh other

packages: build
	packaging/build.sh native

# The completions come from running the native binary.
cross-packages: build cross-build
	packaging/build.sh other

release: packages cross-packages

# Uploads what `make release` has built. Needs gh and a token for it.
publish:
	scripts/publish.sh

docs:
	scripts/install-packages.sh check
	NOVANODE_REWRITE_DOCS=1 cargo test --locked --lib -- the_command_reference the_committed_schema

demo: build
	demo/run.sh dist/novanode

test: check cloud-lint demo node-ip-test cloud-conf-test doctor-test examples-test package-test guest-test selinux-test

# Too slow for every push: three suites under emulation, two long guests, the layers, a short soak,
# three more systems, OpenStack, and a second build from nothing.
release-test: release cross-test long-guest-test layers-test soak-test debian11-test dnf-test arm64-test cloud-test
	tests/packages/run.sh reproducible

check: lint quick-test

lint:
	scripts/install-packages.sh check
	cargo clippy --version && cargo fmt --version || rustup component add clippy rustfmt
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test '*' -- -D warnings
	cargo clippy --locked --features fuzzing --example fuzz -- -D warnings
	cargo fmt --check --manifest-path packaging/man/Cargo.toml
	cargo clippy --locked --all-targets --manifest-path packaging/man/Cargo.toml --target-dir target/man -- -D warnings
	shellcheck --external-sources $(SHELL_SCRIPTS)
	actionlint=$$(scripts/find-actionlint.sh) && "$$actionlint" .github/workflows/*.yml

quick-test:
	scripts/install-packages.sh check
	cargo test --locked

node-ip-test:
	tests/node_ip/run.sh

cloud-conf-test:
	tests/cloud_conf/run.sh

doctor-test:
	tests/doctor/run.sh

examples-test:
	tests/examples/run.sh

# ONLY=name runs that one script of tests/packages.
package-test: release
	tests/packages/run.sh $(ONLY)

cross-test: cross-build
	tests/packages/emulated.sh

# NOVANODE_DEB=path gives the guests that deb, and then no package is built.
GUEST_PACKAGES = $(if $(NOVANODE_DEB),,packages)

# GUEST=name runs only the tests whose names hold that text, and SCENARIO=text,text only such scenarios of theirs.
# SYSTEM=name is a folder in tests/guest/image/systems.
RUN_GUESTS = NOVANODE_SYSTEM='$(SYSTEM)' NOVANODE_SCENARIO='$(SCENARIO)' tests/guest/run.sh $(GUEST)

selinux-test: SYSTEM = debian13-selinux
debian11-test: SYSTEM = debian11
dnf-test: SYSTEM = debian13-dnf
soak-test: GUEST = soak::
long-guest-test: GUEST = interruptions:: packages::the_rpm
guest-test selinux-test debian11-test dnf-test soak-test long-guest-test: $(GUEST_PACKAGES)
	$(RUN_GUESTS)

# Three guests, on two systems. They are too slow for every push.
layers-test: $(GUEST_PACKAGES)
	NOVANODE_SYSTEM=debian13-selinux tests/guest/run.sh layers::lives::
	NOVANODE_SYSTEM=debian12 tests/guest/run.sh layers::cuts

arm64-test: SYSTEM = debian13-arm64
arm64-test: $(if $(NOVANODE_DEB),,packages cross-packages)
	$(RUN_GUESTS)

# ONLY=name runs only the tests whose names hold that text.
cloud-test: $(GUEST_PACKAGES)
	tests/cloud/run.sh $(ONLY)

cloud-lint:
	tests/cloud/lint.sh

# The guests on a deb that is quick to build again.
guest-quick:
	deb=$$(tests/guest/quick-deb.sh) && NOVANODE_DEB=$$deb $(RUN_GUESTS)

# RELEASED_DEB=path is the earlier release to upgrade from.
upgrade-test: $(GUEST_PACKAGES)
	NOVANODE_RELEASED_DEB='$(or $(RELEASED_DEB),$(error RELEASED_DEB=path must name a released deb))' tests/guest/run.sh upgrade::

soak: $(GUEST_PACKAGES)
	NOVANODE_CYCLES=1000 NOVANODE_CUTS=200 tests/guest/run.sh soak::

# ONLY=name runs only the benchmarks whose names hold that text.
bench: packages
	benches/run.sh $(ONLY)

# ONLY=name runs that one target. FUZZ_SECONDS is the CPU time for each, 600 by default.
fuzz:
	scripts/install-packages.sh check
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/fuzz/instrument.sh cargo build --locked --features fuzzing --example fuzz
	target=$${CARGO_TARGET_DIR:-target} && fuzz/run.sh "$$target/debug/examples/fuzz" "$$target/fuzz" $(ONLY)
