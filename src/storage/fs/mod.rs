//! ext4 and XFS: making, checking and growing them, and telling when one has failed.

pub mod check;
pub mod format;
pub mod grow;
pub mod health;
pub mod marker;
