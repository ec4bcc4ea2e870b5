#!/usr/bin/env bash
# Builds the standard plugins into dist/ and records what they were built from.
# The `cargo` on PATH must have the wasm32-unknown-unknown target. Arguments go to `cargo rustc`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

target=wasm32-unknown-unknown

# Panic messages hold source paths, which must not depend on the machine. The last matching prefix wins.
flags=("--remap-path-prefix=$(cd .. && pwd -P)=tailrace" "--remap-path-prefix=$(rustc --print sysroot)=rust")
cargo fetch --locked --target "$target"
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$registry=crates")
done
# Wasmtime runs SIMD everywhere, and loops over columns gain from it.
flags+=(-Ctarget-feature=+simd128)
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS

# The manifests make plain libraries, which also link natively. Naming both kinds there would turn LTO off.
mkdir -p dist
grep -l '^tailrace_plugin::export!' -- */src/lib.rs | cut -d/ -f1 | while read -r plugin; do
    cargo rustc --locked --release --package "$plugin" --crate-type cdylib --target "$target" --target-dir target "$@"
    install -m 644 "target/$target/release/${plugin//-/_}.wasm" "dist/$plugin.wasm"
done

# sdk/tests/dist.rs checks the same files. Tests do not reach the modules, so they are left out.
digest=(sha256sum)
command -v sha256sum >/dev/null || digest=(shasum -a 256)
crates=(*/Cargo.toml)
find Cargo.toml Cargo.lock build.sh ../wit dist "${crates[@]%/*}" \
    \( -name tests -o -name target \) -prune -o -type f \
    \( -name '*.rs' -o -name '*.toml' -o -name '*.lock' -o -name '*.sh' -o -name '*.wit' -o -name '*.wasm' \) -print |
    LC_ALL=C sort | xargs "${digest[@]}" >dist/SOURCES.sha256
