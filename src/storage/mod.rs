//! Volumes, from a disk in sysfs to a mount.
//!
//! A volume is disks (`select`, `block`), then layers (`layer`), then a filesystem (`fs`), then mounts (`mount`).
//! `observe` gathers the facts, `plan` decides on them, and `build` and `apply` act. `status` says what became of each
//! volume.

pub mod apply;
pub mod block;
pub mod build;
pub mod fs;
pub mod grow;
pub mod history;
pub mod layer;
pub mod mount;
pub mod observe;
pub mod plan;
#[cfg(test)]
mod released_formats;
pub mod select;
pub mod status;
