//! The INI dialect of Go's gcfg, with which the OpenStack controllers read cloud.conf.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod read;
mod scanner;
mod write;

pub use read::{BAD_NAME, Fault, Parsed, Setting, parse};
pub use write::{Document, mask};

/// The region in somebody else's cloud.conf. None if it has none, or is past our limits.
pub fn region(bytes: &[u8]) -> Option<String> {
    let parsed = parse(bytes).ok()?;

    parsed.global("region").map(str::to_owned)
}
