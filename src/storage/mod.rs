//! Cinder volumes, from a serial in sysfs to a mount.
//!
//! A volume is a disk (`select`, `block`), then layers (`layer`), then a filesystem (`fs`), then mounts (`mount`).
//! `observe` gathers the facts, `plan` decides on them, and `apply` acts. `status` says what became of each volume.

pub mod apply;
pub mod block;
pub mod fs;
pub mod history;
pub mod layer;
pub mod mount;
pub mod observe;
pub mod plan;
#[cfg(test)]
mod released_formats;
pub mod select;
pub mod status;
