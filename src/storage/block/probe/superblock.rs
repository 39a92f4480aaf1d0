//! The few superblock fields that decide whether to check, grow or refuse a filesystem.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use crate::config::Filesystem;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Superblock {
    /// In bytes.
    pub size: u64,
    /// The part of `size` that statfs leaves out, where that is known exactly.
    pub overhead: Option<u64>,
    /// How far apart the backups are, where each is the first thing in its group.
    pub group_size: Option<u64>,
    pub wants_check: bool,
    /// mkfs has not finished it, so it has never been mounted.
    pub is_half_made: bool,
}

impl Superblock {
    pub fn read(device: &File, filesystem: Filesystem) -> io::Result<Self> {
        Self::read_at(device, filesystem, 0)
    }

    pub fn read_at(device: &File, filesystem: Filesystem, start: u64) -> io::Result<Self> {
        let mut head = [0; 2048];
        device.read_exact_at(&mut head, start)?;
        Ok(match filesystem {
            Filesystem::Ext4 => Self::of_ext4(&head[1024..]),
            Filesystem::Xfs => Self::of_xfs(&head),
        })
    }

    /// The layout is in the kernel's Documentation/filesystems/ext4/super.rst.
    fn of_ext4(block: &[u8]) -> Self {
        let field = |at: usize, length: usize| {
            block[at..at + length].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let (state, incompatible) = (field(0x3a, 2), field(0x60, 4));
        let (needs_recovery, is_64_bit) = (incompatible & 0x4 != 0, incompatible & 0x80 != 0);
        let blocks = field(0x4, 4) | if is_64_bit { field(0x150, 4) << 32 } else { 0 };
        Self {
            size: blocks.saturating_mul(1024 << field(0x18, 4).min(6)),
            wants_check: needs_recovery || state != 1,
            ..Self::default()
        }
    }

    /// `struct xfs_dsb` in the kernel's xfs_format.h. XFS replays its log when it is mounted.
    fn of_xfs(block: &[u8]) -> Self {
        let field =
            |at: usize, length: usize| block[at..at + length].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let bytes = |blocks: u64| blocks.saturating_mul(field(4, 4));
        Self {
            size: bytes(field(8, 8)),
            overhead: Some(bytes(field(96, 4))),
            group_size: Some(bytes(field(84, 4))).filter(|&size| size > 0),
            wants_check: false,
            is_half_made: field(126, 1) != 0,
        }
    }
}
