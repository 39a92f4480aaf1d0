#!/usr/bin/env bash
# Installs and removes this machine's packages in scratch roots, as an image build would.
# Needs root and a network namespace with no way out, which run.sh provides.
# shellcheck source=tests/packages/support.sh
. "$(dirname "$0")/support.sh"

same "this network namespace's routes" '' "$(ip -4 route show table all && ip -6 route show table all)"
deb=$(realpath dist/*_"$debian_architecture".deb)
rpm=$(realpath dist/*."$architecture".rpm)
instance=$(jq --raw-output .uuid demo/instance/openstack/latest/meta_data.json)

# Stand-ins, which fail the test if they are run. They also keep a faulty script away from this machine's own.
mkdir "$scratch/bin"
for program in systemctl udevadm; do
  printf '#!/bin/sh\n' | install /dev/stdin "$scratch/bin/$program"
done
PATH=$scratch/bin:$PATH

# Runs a command, and notes each socket for a network and each program that it or its children start.
traced() {
  strace --follow-forks --quiet=all --seccomp-bpf --trace=socket,execve --output-append-mode --output "$scratch/trace" "$@"
}

contacts() {
  grep -E 'AF_INET|AF_PACKET|execve\("[^"]*/(systemctl|udevadm)"' "$scratch/trace" || true
}

new_root() {
  root=$(mktemp -d "$scratch/root.XXXXXX")
  mkdir -p "$root"/{bin,etc/novanode,run,var/lib/dpkg,var/tmp}
  cp "$scratch"/bin/* "$root/bin/"
  cp /bin/sh "$root/bin/sh"
  ldd /bin/sh | grep -oE '/[^ ]+' | xargs cp --dereference --parents --target-directory "$root"
  cp -r demo/root/. "$root"
  : >"$scratch/trace"
}

files() {
  find "$root" \( -path "$root/var/lib/dpkg" -o -path "$root/rpmdb" \) -prune -o ! -type d -printf '/%P\n' | sort
}

# Usage: manager install|unpack|remove|purge
manager() {
  local dpkg=(traced dpkg --root "$root" --log /dev/null --force-depends) rpm_there=(traced rpm --root "$root" --dbpath /rpmdb --nodeps)
  [ "$way" != DPKG_ROOT ] || dpkg+=(--force-script-chrootless)
  case $way:$1 in
    rpm:install) "${rpm_there[@]}" --upgrade --replacepkgs "$rpm" ;;
    rpm:remove) "${rpm_there[@]}" --erase novanode ;;
    rpm:purge) [ ! -e "$root/var/lib/novanode/novanode" ] || traced "$root/var/lib/novanode/novanode" --root "$root" uninstall --purge ;;
    *:unpack) "${dpkg[@]}" --unpack "$deb" ;;
    *:install) "${dpkg[@]}" --install "$deb" ;;
    *) "${dpkg[@]}" "--$1" novanode ;;
  esac
}

succeeds() {
  local output
  output=$(manager "$1" 2>&1) || fail "$way: $1 failed: $output"
  [[ $output != *"warning: novanode is installed"* ]] || fail "$way: $1 warned: $output"
}

the_trace_would_show_a_contact() {
  new_root
  ! traced dist/novanode --quiet --root "$root" provider-id --metadata-url http://127.0.0.1:9 --timeout 1s 2>/dev/null || fail "no service answers here"
  traced systemctl
  says AF_INET contacts
  says systemctl contacts
}

an_image_gets_the_packages_files_and_nothing_else() {
  local before
  before=$(files)
  succeeds install
  succeeds install
  says "novanode $version" "$root/usr/bin/novanode" --root "$root" --version
  same "the files outside /usr" "$(grep -v ^/usr/ <<<"$before")" "$(files | grep -v ^/usr/)"
  succeeds remove
  succeeds purge
  same "the files after a purge" "$before" "$(files)"
}

# The volume is not attached, so `boot` does the rest and exits with 3.
install_and_boot() {
  local status=0
  succeeds install
  echo 'volumes: {etcd: {id: 2a7c4e91-d3b8-4f05-96ea-0c1d8b5f7e23, mount: /var/lib/etcd, wait: 0}}' >"$root/etc/novanode/config.yaml"
  "$root/usr/bin/novanode" --root "$root" boot --config-drive demo/instance >"$scratch/boot" 2>&1 || status=$?
  [ $status = 3 ] || fail "boot exited with $status: $(cat "$scratch/boot")"
}

only_a_purge_takes_the_mount_unit_and_the_state() {
  install_and_boot
  succeeds install
  says "$instance" cat "$root/run/novanode/node.env"
  says zz-novanode.conf files
  says var-lib-etcd.mount manager remove
  says /etc/systemd/system/var-lib-etcd.mount files
  same "gates and identity files after a removal" '' "$(files | grep -E '/zz-novanode.conf|^/run/' || true)"
  succeeds purge
  same "what a purge leaves" '' "$(files | grep -E '^/var/|^/etc/systemd/' || true)"
  same "files that name the instance" '' "$(grep -rl "$instance" "$root" || true)"
}

a_removal_that_cannot_provide_for_the_volumes_stops() {
  install_and_boot
  for file in etc/novanode/config.yaml {run,var/lib}/novanode/plan.json; do echo '{' >"$root/$file"; done
  ! manager remove >"$scratch/output" 2>&1 || fail "$way: the removal went ahead"
  says 'cannot tell which volumes' cat "$scratch/output"
  says /usr/bin/novanode files
  says zz-novanode.conf files
}

a_failure_after_unpacking_only_warns() {
  install -D /dev/null "$root/var/lib/novanode/novanode"
  touch "$root/run/novanode"
  says 'warning: novanode is installed' manager install
}

a_removal_after_half_an_upgrade_still_leaves_the_mount_unit() {
  install_and_boot
  manager unpack >/dev/null 2>&1
  says var-lib-etcd.mount manager remove
  same "gates after a removal" '' "$(files | grep zz-novanode.conf || true)"
}

# The builder is played by this root as it was after `boot`, of which only /run is kept.
the_builders_run_is_neither_read_nor_changed() {
  local before
  install_and_boot
  rm -r "${root:?}"/{etc/{novanode,systemd},var/lib/novanode}
  mkdir -p "$root"/{proc,tmp,run/systemd/system}
  before=$(files | grep -v ^/usr/)
  for command in installed removing; do
    traced unshare --root="$root" --mount-proc=/proc /usr/bin/novanode package $command
  done
  same "the files outside /usr" "$before" "$(files | grep -v ^/usr/)"
}

the_trace_would_show_a_contact
for way in DPKG_ROOT dpkg-chroot rpm; do
  tests=(an_image_gets_the_packages_files_and_nothing_else only_a_purge_takes_the_mount_unit_and_the_state
    a_removal_that_cannot_provide_for_the_volumes_stops a_failure_after_unpacking_only_warns)
  [ $way != DPKG_ROOT ] || tests+=(a_removal_after_half_an_upgrade_still_leaves_the_mount_unit the_builders_run_is_neither_read_nor_changed)
  for test in "${tests[@]}"; do
    new_root
    $test
    same "contacts with a network, systemd or udev" '' "$(contacts)"
    passed "$way: ${test//_/ }"
  done
done
