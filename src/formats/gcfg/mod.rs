//! The INI dialect of Go's gcfg, which the OpenStack controllers read cloud.conf with.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod read;
mod write;

pub use read::{BAD_NAME, Fault, Parsed, Setting, parse};
pub use write::{Document, mask};

/// The region in somebody else's file.
pub fn region(bytes: &[u8]) -> Option<String> {
    parse(bytes).ok()?.global("region").map(str::to_owned)
}
