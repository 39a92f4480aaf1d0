#!/usr/bin/env bash
# lintian and rpmlint on every package. Ubuntu's lintian would apply rules of its own archive without the profile.
# shellcheck source=tests/packages/support.sh
. "$(dirname "$0")/support.sh"

lintian --profile debian --fail-on error dist/*.deb
passed lintian
rpmlint --config packaging/rpm/rpmlint.toml dist/*.rpm
passed rpmlint
