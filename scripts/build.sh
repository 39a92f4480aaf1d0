#!/usr/bin/env bash
# Builds the static release binary. That for this machine is also copied to dist/novanode.
# With "quick", it is built incrementally and without LTO, for the guest tests alone, and its path is printed.
# Usage: build.sh native|other [quick]
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-packages.sh build
# shellcheck source=scripts/toolchain.sh
. scripts/toolchain.sh "$@"

# The target is 5 MB. This leaves room for a linker or a compiler that does less well.
largest=5400000
rust_commit=$(rustc --version --verbose | sed -n 's/^commit-hash: //p')
flags=(
  -Ctarget-feature=+crt-static
  # A debugger needs them, since there are no tables for unwinding. The code is shorter with them too.
  -Cforce-frame-pointers=yes
  "-Clink-arg=-Wl,--script=$PWD/scripts/left-out.ld"
  # Panic messages name source files, and must not say where this machine keeps them.
  "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo"
  "--remap-path-prefix=$(rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$rust_commit"
)
# Nor which registry they came from. Its directory is there only after a fetch.
cargo fetch --locked --quiet --target "$target"
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/; do
  flags+=("--remap-path-prefix=$registry=/crates/")
done
if [ "$architecture" = x86_64 ] && [ "${2:-}" != quick ]; then
  # Repeated instructions become one shared piece of code. For arm64, LLVM does that by itself.
  flags+=(-Cllvm-args=-enable-machine-outliner=always -Cno-redzone=yes)
fi
# Both make it smaller, and the first quicker to start. Only lld, which rustc uses on x86-64, and glibc 2.36 know them.
if [ "$architecture$sysroot" = x86_64 ] && printf '%s\n' 'glibc 2.36' "$(getconf GNU_LIBC_VERSION)" | sort --version-sort --check=quiet &&
  [ -d "$(rustc --print target-libdir)/../bin/gcc-ld" ]; then
  flags+=("-Clink-arg=-Wl,-z,pack-relative-relocs" "-Clink-arg=-Wl,--icf=all")
fi
if [ -n "$sysroot" ]; then
  libraries=$sysroot/usr/lib/$architecture-linux-gnu
  # -B and -L put these ahead of a glibc that came with the cross compiler.
  flags+=("-Clinker=$compiler" "-Clink-arg=--sysroot=$sysroot" "-Clink-arg=-B$libraries" "-Lnative=$libraries")
  export "CC_${target//-/_}=$compiler" "CFLAGS_${target//-/_}=--sysroot=$sysroot"
  export "BINDGEN_EXTRA_CLANG_ARGS_${target//-/_}=--sysroot=$sysroot"
  export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$libraries/pkgconfig
fi

# With an explicit target, the flags reach the program and not the build scripts.
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS

if [ "${2:-}" = quick ]; then
  # Lightly optimized, since udev runs it for every disk event, and the guests are emulated.
  settings=('inherits="release"' 'lto="off"' incremental=true codegen-units=256 opt-level=1)
  cargo build --locked --profile quick --target "$target" "${settings[@]/#/--config=profile.quick.}"
  echo "${binary%/release/novanode}/quick/novanode"
  exit
fi

cargo build --locked --release --target "$target"

dynamic=$(LC_ALL=C readelf --dynamic "$binary")
[[ $dynamic != *NEEDED* ]] || fail "$binary is not static"
size=$(stat -c %s "$binary")
[ "$size" -le $largest ] || fail "$binary has grown to $size bytes"
[ -n "$sysroot" ] || install -D -m 755 "$binary" dist/novanode
