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
