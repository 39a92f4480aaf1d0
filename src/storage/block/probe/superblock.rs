//! The few superblock fields that decide whether to check, grow or refuse a filesystem.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use crate::config::Filesystem;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The number of bytes at a filesystem's start that hold its superblock, for both types.
const HEAD: usize = 2048;

/// Where ext4's fields are, from the kernel's Documentation/filesystems/ext4/super.rst. They are little-endian.
mod ext4 {
    use super::Range;

    /// Where the superblock starts in the filesystem. The ranges below count from there.
    pub const START: usize = 1024;
    pub const BLOCKS_COUNT_LO: Range<usize> = 0x04..0x08;
    pub const LOG_BLOCK_SIZE: Range<usize> = 0x18..0x1c;
    pub const STATE: Range<usize> = 0x3a..0x3c;
    pub const FEATURE_INCOMPAT: Range<usize> = 0x60..0x64;
    pub const BLOCKS_COUNT_HI: Range<usize> = 0x150..0x154;

    /// The state of a filesystem that was cleanly unmounted, and has no known errors.
    pub const STATE_CLEAN: u64 = 1;
    /// The feature bit for a journal that has yet to be replayed.
    pub const INCOMPAT_RECOVER: u64 = 0x4;
    /// The feature bit for a block count that has a high half.
    pub const INCOMPAT_64BIT: u64 = 0x80;
    /// A block is 1 KiB, doubled at most this often.
    pub const MOST_DOUBLINGS: u64 = 6;
}

/// Where XFS's fields are, from `struct xfs_dsb` in the kernel's xfs_format.h. They are big-endian.
mod xfs {
    use super::Range;

    pub const BLOCK_SIZE: Range<usize> = 4..8;
    pub const DATA_BLOCKS: Range<usize> = 8..16;
    pub const GROUP_BLOCKS: Range<usize> = 84..88;
    pub const LOG_BLOCKS: Range<usize> = 96..100;
    pub const IN_PROGRESS: usize = 126;
}

/// What a filesystem's superblock says of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Superblock {
    /// The filesystem's size in bytes.
    pub size: u64,
    /// The part of `size` that statfs leaves out, where that is known exactly.
    pub overhead: Option<u64>,
    /// How far apart the backups are, where each is the first thing in its group.
    pub group_size: Option<u64>,
    /// Whether it should be checked before it is mounted.
    pub wants_check: bool,
    /// Whether mkfs has not finished it, so that it has never been mounted.
    pub is_half_made: bool,
}

impl Superblock {
    /// Reads the superblock of a device that is known to hold this type of filesystem.
    pub fn read(device: &File, filesystem: Filesystem) -> io::Result<Self> {
        Self::read_at(device, filesystem, 0)
    }

    /// Reads a superblock as if the filesystem started at the offset `start`.
    pub fn read_at(device: &File, filesystem: Filesystem, start: u64) -> io::Result<Self> {
        let mut head = [0; HEAD];
        device.read_exact_at(&mut head, start)?;

        Ok(match filesystem {
            Filesystem::Ext4 => Self::of_ext4(&head),
            Filesystem::Xfs => Self::of_xfs(&head),
        })
    }

    /// Takes the first bytes of a filesystem as ext4's.
    fn of_ext4(head: &[u8; HEAD]) -> Self {
        let block = &head[ext4::START..];
        let features = little_endian(&block[ext4::FEATURE_INCOMPAT]);

        let mut blocks = little_endian(&block[ext4::BLOCKS_COUNT_LO]);
        if features & ext4::INCOMPAT_64BIT != 0 {
            blocks |= little_endian(&block[ext4::BLOCKS_COUNT_HI]) << 32;
        }
        let block_size = 1024 << little_endian(&block[ext4::LOG_BLOCK_SIZE]).min(ext4::MOST_DOUBLINGS);

        let needs_recovery = features & ext4::INCOMPAT_RECOVER != 0;
        let is_clean = little_endian(&block[ext4::STATE]) == ext4::STATE_CLEAN;
        Self { size: blocks.saturating_mul(block_size), wants_check: needs_recovery || !is_clean, ..Self::default() }
    }

    /// Takes the first bytes of a filesystem as XFS's.
    fn of_xfs(head: &[u8; HEAD]) -> Self {
        let block_size = big_endian(&head[xfs::BLOCK_SIZE]);
        let group_size = big_endian(&head[xfs::GROUP_BLOCKS]).saturating_mul(block_size);

        Self {
            size: big_endian(&head[xfs::DATA_BLOCKS]).saturating_mul(block_size),
            overhead: Some(big_endian(&head[xfs::LOG_BLOCKS]).saturating_mul(block_size)),
            group_size: if group_size > 0 { Some(group_size) } else { None },
            // XFS replays its log when it is mounted.
            wants_check: false,
            is_half_made: head[xfs::IN_PROGRESS] != 0,
        }
    }
}

/// The number in up to eight bytes, lowest byte first.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The number in up to eight bytes, highest byte first.
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
