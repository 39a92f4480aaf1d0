//! The operating system: paths, atomic writes and child processes, and the seam behind which novanode acts.

pub mod addresses;
pub mod background;
pub mod command;
pub mod crew;
pub mod file_set;
pub mod firmware;
mod host;
mod linux;
pub mod machine;
pub mod memo;
pub mod mounts;
pub mod owner;
mod read;
pub mod selinux;
mod systemctl;
pub mod systemd;
pub mod threads;
pub mod write;

pub use host::Host;
pub use read::{open_without_waiting, read_at_most, read_file, unless_missing};

/// The largest file that people write or that holds novanode's state. Real ones are a few KiB.
pub const FILE_LIMIT: u64 = 1 << 20;
