# Makes Rust able to build for the targets that a release has besides Linux on x86-64.
# shellcheck shell=bash

cross_targets=(aarch64-unknown-linux-gnu aarch64-apple-darwin x86_64-apple-darwin)

if command -v micromamba >/dev/null; then
    # The compiler and the standard libraries must be of the same build, so all come from
    # conda-forge. It has all three libraries only up to this version.
    cross_version=1.94.0
    cross_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/agentctl-cross-rust
    if [[ ! -d $cross_prefix/lib/rustlib/${cross_targets[-1]} ]]; then
        cross_libraries=("${cross_targets[@]/#/rust-std-}")
        micromamba create -qy -p "$cross_prefix" -c conda-forge \
            "rust=$cross_version" "${cross_libraries[@]/%/=$cross_version}"
    fi
    export RUSTC=$cross_prefix/bin/rustc
else
    rustup target add "${cross_targets[@]}"
fi
