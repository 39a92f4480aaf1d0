//! Checks for text and paths, wherever in the config they stand.

use crate::text::look_alike;
use std::path::{Component, Path, PathBuf};

/// The kernel's limit for a path.
const LONGEST_LINE: usize = 4096;

/// The text, if it is one line of bounded length with nothing hidden in it.
pub fn one_line(text: &str) -> Result<String, &'static str> {
    if text.len() > LONGEST_LINE {
        return Err("is longer than 4 KiB");
    }
    if text.contains(char::is_control) {
        return Err("holds a control character");
    }
    // Pasted into a path or a region, a look-alike would name another one, and nobody could see why.
    if let Some(why) = look_alike(text) {
        return Err(why);
    }

    Ok(text.to_owned())
}

/// The text as an absolute path in normal form: without `.`, doubled slashes or a slash at the end.
pub fn absolute_path(text: &str) -> Result<PathBuf, &'static str> {
    let text = one_line(text)?;
    let path: PathBuf = Path::new(&text).components().collect();

    let goes_up = path.components().any(|part| part == Component::ParentDir);
    if !path.is_absolute() || goes_up {
        return Err("expected an absolute path without `..`");
    }
    if path.parent().is_none() {
        return Err("expected a path below /");
    }

    Ok(path)
}
