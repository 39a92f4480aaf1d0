#!/usr/bin/env bash
# `cargo install`, from a git repository and from the crate, gives a binary that does the main job on its own.
# shellcheck source=tests/packages/support.sh
. "$(dirname "$0")/support.sh"

demo=$PWD/demo/run.sh
# To save time, the dependencies are those that the other tests built. A profile of its own keeps novanode apart.
export CARGO_TARGET_DIR CARGO_INCREMENTAL=0
CARGO_TARGET_DIR=$(realpath "${CARGO_TARGET_DIR:-target}")

# Usage: installs SOURCE_FOLDER CARGO_ARGUMENTS...
installs() {
  says 'Compiling novanode' cargo install --locked --debug --config profile.dev.package.novanode.debug=false \
    --root "$scratch/installed" "${@:2}"
  rm -rf "$1"
  says provider-id=openstack:/// "$demo" "$scratch/installed/bin/novanode"
  rm -r "$scratch/installed"
}

repository=novanode-test-$$
copy_source "$scratch/$repository"
cd "$scratch/$repository"
git init --quiet
git add .
git -c user.name=test -c user.email=test@novanode.invalid -c commit.gpgsign=false commit --quiet --message "Hold the work tree"
cargo package --quiet --locked --no-verify --target-dir "$scratch/packaged"
cd "$scratch"

installs "$repository" --git "file://$scratch/$repository"
# cargo keeps its clones for months, under the repository's name.
rm -r "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$repository"-*
passed from git

tar --extract --touch --file "packaged/package/novanode-$version.crate"
installs "novanode-$version" --path "novanode-$version"
passed from the crate
