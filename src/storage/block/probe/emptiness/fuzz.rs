//! The fuzz target for the proof that a filesystem is empty.

use super::{Emptiness, ext, of_fat, xfs};
use crate::fuzzing::disk_with;

/// Reads a disk that starts with these bytes as each kind of filesystem, and returns whether one was empty.
pub fn emptiness(bytes: &[u8]) -> bool {
    let device = disk_with(bytes, 1 << 30);

    [of_fat(&device).ok(), ext::examine(&device).ok(), xfs::examine(&device).ok()].contains(&Some(Emptiness::Empty))
}
