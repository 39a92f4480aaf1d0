//! Opens the files in tests/fixtures, as far as no command under `--root` does. tests/cli opens the others.

mod first;
mod second;

use crate::sys::Host;
use crate::testing::host_with;
use std::process::Command;
use tempfile::TempDir;

/// A scratch root with a copy of one folder of the fixtures.
fn released(folder: &str) -> (TempDir, Host) {
    let (dir, host) = host_with(&[("/etc/machine-id", "6f1d0c7be2a94d35a8c4019e7b52f3d6\n")]);
    let fixture = format!("{}/tests/fixtures/{folder}/.", env!("CARGO_MANIFEST_DIR"));

    assert!(Command::new("cp").arg("-r").arg(fixture).arg(dir.path()).status().unwrap().success());
    (dir, host)
}
