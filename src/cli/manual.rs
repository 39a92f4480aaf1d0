//! Tests that keep the docs, and the man pages that are made from them, in step with the program.

mod config_keys;
mod examples;
mod reference;

use std::path::{Path, PathBuf};

/// A path below the project's top.
fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
