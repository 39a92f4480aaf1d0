//! ext4 and XFS: making, checking and growing them.

pub mod format;
pub mod grow;
pub mod marker;
