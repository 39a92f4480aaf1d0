#!/usr/bin/env bash
# What the packages hold, read by the programs that will read it on a node.
# shellcheck source=tests/packages/support.sh
. "$(dirname "$0")/support.sh"

dist_is_complete() {
  local each=${version//-/\~}-1 bare=novanode-$version-linux
  same "the files in SHA256SUMS" \
    "$(printf '%s\n' "novanode_$each"_{amd64,arm64}.deb "novanode-$each".{x86_64,aarch64}.rpm "$bare"-{x86_64,aarch64}{,.NOTICES.txt} | sort)" \
    "$(cut -d ' ' -f 3 dist/SHA256SUMS | sort)"
  (cd dist && sha256sum --check --quiet SHA256SUMS)
}

# Usage: holds_its_binary PACKAGE ARCHITECTURE MACHINE
holds_its_binary() {
  local root=$scratch/${1##*/}
  unpack "$1" "$root"
  cmp "$root/usr/bin/novanode" "dist/novanode-$version-linux-$2"
  says "$3" readelf --file-header "$root/usr/bin/novanode"
  same "the top of $1, where /etc would turn the service on" usr "$(ls "$root")"
  same "broken links in $1" '' "$(find "$root" -xtype l)"
  for file in packaging/systemd/* udev-rules/*; do
    cmp "$file" "$(find "$root/usr/lib" -type f -name "${file##*/}")" || fail "$1 lacks $file"
  done
  ! grep -qF -e "$PWD/" -e "${CARGO_HOME:-$HOME/.cargo}/" "$root/usr/bin/novanode" || fail "$1 names the builder's folders"
}

each_package_holds_its_binary_units_and_rules() {
  for package in dist/*{amd64.deb,x86_64.rpm}; do holds_its_binary "$package" x86_64 X86-64; done
  for package in dist/*{arm64.deb,aarch64.rpm}; do holds_its_binary "$package" aarch64 AArch64; done
}

# The binary has no tables for a backtrace, and would abort if it tried to take one.
an_error_is_reported_even_where_backtraces_are_asked_for() {
  local status=0
  RUST_BACKTRACE=1 RUST_LIB_BACKTRACE=1 dist/novanode --root "$scratch" config check "$scratch/none" 2>/dev/null || status=$?
  same "the exit status" 2 $status
}

rhel_8_can_read_the_rpms() {
  for package in dist/*.rpm; do
    same "compression, and SHA-256 for payload and files" 'xz 8 8' \
      "$(rpm --query --package --queryformat '%{PAYLOADCOMPRESSOR} %{PAYLOADDIGESTALGO} %{FILEDIGESTALGO}' "$package")"
    # A feature is listed with the first rpm that had it.
    same "the rpm that is needed" 4.14 "$({
      echo 4.14
      rpm --query --package --requires "$package" | awk '/^rpmlib/ && !/PayloadIsXz/ { print $3 }'
    } | sort --version-sort | tail -n 1)"
  done
}

the_example_config_passes_as_it_is_and_uncommented() {
  local example=$share/doc/novanode/examples/config.yaml root=$scratch/example
  install -D "$example" "$root/etc/novanode/config.yaml"
  same "the example's effect" "$(dist/novanode --root "$scratch" config check)" "$(dist/novanode --root "$root" config check)"
  sed -E 's/^#([^#])/\1/' "$example" >"$root/etc/novanode/config.yaml"
  says /var/lib/containerd dist/novanode --root "$root" config check
  sed -i -E '/^(region|  meta|  node-ip):/d; /^  credentials:/,$d' "$root/etc/novanode/config.yaml"
  same "the example's defaults" "$(dist/novanode --root "$scratch" config check)" "$(dist/novanode --root "$root" config check)"
}

the_man_pages_are_sound_and_whole() {
  local text
  for page in "$share"/man/man?/*; do
    mandoc -T lint -W warning "$page"
    same "groff's warnings on $page" '' "$(MANWIDTH=80 LC_ALL=C.UTF-8 man --warnings --local-file "$page" 2>&1 >/dev/null)"
    says ' - ' lexgrog "$page"
  done
  text=$(MANWIDTH=1000 man --manpath "$share/man" 8 novanode)
  for word in $(grep -oE -- '--[a-z][a-z-]+' docs/commands.md | sort -u) 'openstack:///<uuid>' 'refused, to protect' node.env; do
    [[ $text == *"$word"* ]] || fail "novanode(8) lacks $word"
  done
  text=$(MANWIDTH=1000 man --manpath "$share/man" 5 novanode.yaml)
  for word in $(dist/novanode --root "$scratch" --config packaging/config.yaml config check | grep -oE '[a-z-]+:( |$)' | tr -d :) password-file; do
    [[ $text == *"$word"* ]] || fail "novanode.yaml(5) lacks $word"
  done
}

# shellcheck disable=SC2016 # The shell under test expands these.
offered_by_bash() {
  bash -c '. "$0"; COMP_WORDS=(novanode "$@"); COMP_CWORD=$#
    _novanode novanode "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf "%s\n" "${COMPREPLY[@]}"' \
    "$share/bash-completion/completions/novanode" "$@"
}

offered_by_fish() {
  HOME=$scratch fish --no-config --command "source $share/fish/vendor_completions.d/novanode.fish; complete -C 'novanode $*'" | cut -f 1
}

completions_offer_public_commands_only() {
  for shell in bash fish; do
    same "$shell, for a command" probe "$("offered_by_$shell" volume pr)"
    same "$shell, for a flag" --dry-run "$("offered_by_$shell" boot --dr)"
    same "$shell, for an internal command" '' "$("offered_by_$shell" udev sett)"
    same "$shell, for an internal flag" '' "$("offered_by_$shell" boot --as)"
  done
  # shellcheck disable=SC2016 # zsh expands these.
  says _novanode zsh -f -c 'fpath+=$0; autoload compinit; compinit -u -D; autoload +X _novanode; echo $_comps[novanode]' \
    "$share/zsh/vendor-completions"
  ! grep -E 'as-service|Internal' "$share"/{zsh/*/_novanode,fish/*/*,bash-completion/*/*} || fail "completions offer what is internal"
}

# Usage: notices_cover ARCHITECTURE DEB
notices_cover() {
  local bare=dist/novanode-$version-linux-$1 crates built_using
  # Not from cargo, as the notices are: these are the crates that the binary's own panic messages name.
  crates=$(grep -aoP '/crates/\K[^/]+' "$bare" | sort -u | sed -E 's/-([0-9]+\.[0-9]+\.)/ \1/')
  while read -r crate; do
    grep -qF "The crate $crate:" "$bare.NOTICES.txt" || fail "$bare's notices lack $crate"
  done <<<"$crates"
  built_using=$(dpkg-deb --field "$2" Built-Using | sed 's/, /\n/g' | tr -d ' ()')
  same "Built-Using" 'gcc glibc util-linux' "$(grep -oE '^(gcc|glibc|util-linux)' <<<"$built_using" | xargs)"
  for text in $built_using 'GNU LESSER GENERAL PUBLIC LICENSE' 'GCC RUNTIME LIBRARY EXCEPTION' 'The Rust Project Developers'; do
    grep -qF "$text" "$bare.NOTICES.txt" || fail "$bare's notices lack $text"
  done
  zcmp "$scratch/${2##*/}/usr/share/doc/novanode/NOTICES.gz" "$bare.NOTICES.txt"
  cmp "$scratch"/*."$1".rpm/usr/share/licenses/novanode/NOTICES "$bare.NOTICES.txt"
}

the_notices_cover_what_is_linked() {
  notices_cover x86_64 dist/*amd64.deb
  notices_cover aarch64 dist/*arm64.deb
}

unpack dist/*_"$debian_architecture".deb "$scratch/native"
share=$scratch/native/usr/share
for test in dist_is_complete each_package_holds_its_binary_units_and_rules rhel_8_can_read_the_rpms \
  an_error_is_reported_even_where_backtraces_are_asked_for \
  the_example_config_passes_as_it_is_and_uncommented the_man_pages_are_sound_and_whole \
  completions_offer_public_commands_only the_notices_cover_what_is_linked; do
  $test
  passed "${test//_/ }"
done
