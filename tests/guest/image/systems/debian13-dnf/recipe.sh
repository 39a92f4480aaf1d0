# shellcheck shell=bash
# Debian 13 with dnf, and the tools that make a repository for it.

install_debian trixie dnf rpm createrepo-c
make_disk
