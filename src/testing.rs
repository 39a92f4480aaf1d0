//! Helpers for unit tests.

use crate::sys::Host;
use tempfile::TempDir;

/// A scratch root that holds these files.
pub fn host_with(files: &[(&str, &str)]) -> (TempDir, Host) {
    let dir = TempDir::new().unwrap();
    let host = Host::new(Some(dir.path())).unwrap();
    for (path, content) in files {
        let path = host.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    (dir, host)
}

/// Short text made of whatever quoting tends to get wrong.
pub fn awkward_text(rng: &mut fastrand::Rng) -> String {
    let pieces = [
        "a", "Z", "0", " ", "\t", "\n", "\"", "'", "\\", "$", "`", "#", ";", "=", "%", "!", "é", "雲", "$(id)", "[",
        "]", ": ", "-", "~", "null", "{", "*", "&", ",", "\u{85}", "\u{7f}", "\u{2028}", "\u{ffff}",
    ];
    (0..rng.usize(0..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

/// Asserts that a committed file is what the code makes of it. `make docs` has it rewritten first.
pub fn assert_is_up_to_date(file: &str, generated: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("NOVANODE_REWRITE_DOCS").is_some() {
        std::fs::write(&path, generated).unwrap();
    }

    let committed = std::fs::read_to_string(path).unwrap();
    let difference = diffy::create_patch(&committed, generated).to_string();
    assert!(committed == generated, "{file} is out of date; run `make docs`\n{difference}");
}
