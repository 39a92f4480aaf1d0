//! Counts the inodes in use on ext2, ext3 and ext4. The fields are those of the kernel's
//! Documentation/filesystems/ext4, and are little-endian.

use super::{Emptiness, read};
use crate::config::Filesystem;
use crate::storage::block::probe::Superblock;
use crate::storage::block::probe::superblock::little_endian;
use std::fs::File;
use std::io;
use std::ops::Range;

const SUPERBLOCK: u64 = 1024;
const INODES_COUNT: Range<usize> = 0x00..0x04;
const FREE_INODES_COUNT: Range<usize> = 0x10..0x14;
const FIRST_DATA_BLOCK: Range<usize> = 0x14..0x18;
const LOG_BLOCK_SIZE: Range<usize> = 0x18..0x1c;
const INODES_PER_GROUP: Range<usize> = 0x28..0x2c;
const FIRST_INODE: Range<usize> = 0x54..0x58;
const FEATURE_INCOMPAT: Range<usize> = 0x60..0x64;
const DESCRIPTOR_SIZE: Range<usize> = 0xfe..0x100;
/// The filesystem's own files that take an ordinary inode, if it has them: project quotas, and the orphan file.
const OWN_INODES: [Range<usize>; 2] = [0x26c..0x270, 0x280..0x284];

/// With this feature the group descriptors are spread over the disk.
const INCOMPAT_META_BG: u64 = 0x10;
const INCOMPAT_64BIT: u64 = 0x80;

/// The low halves of a group descriptor's counts. A group has fewer than 65,536 inodes with blocks of up to 4 KiB.
const GROUP_FREE_INODES: Range<usize> = 0x0e..0x10;
const GROUP_DIRECTORIES: Range<usize> = 0x10..0x12;
/// Enough for a filesystem of 128 TiB.
const MOST_DESCRIPTOR_BYTES: u64 = 64 << 20;

pub fn examine(device: &File) -> io::Result<Emptiness> {
    if Superblock::read(device, Filesystem::Ext4)?.wants_check {
        return Ok(Emptiness::unclean());
    }

    let superblock = read(device, SUPERBLOCK, 1024)?;
    let field = |place: Range<usize>| little_endian(&superblock[place]);
    let features = field(FEATURE_INCOMPAT);
    let inodes_per_group = field(INODES_PER_GROUP);
    let descriptor_size = if features & INCOMPAT_64BIT == 0 { 32 } else { field(DESCRIPTOR_SIZE) };
    let table_size = field(INODES_COUNT) / inodes_per_group.max(1) * descriptor_size;

    let is_usual = features & INCOMPAT_META_BG == 0 && field(LOG_BLOCK_SIZE) <= 2 && descriptor_size >= 32;
    if !is_usual || table_size > MOST_DESCRIPTOR_BYTES {
        return Ok(Emptiness::unreadable());
    }

    let block_size = 1024 << field(LOG_BLOCK_SIZE);
    let table = read(device, (field(FIRST_DATA_BLOCK) + 1) * block_size, table_size as usize)?;
    let mut used = 0;
    let mut directories = 0;
    for group in table.chunks_exact(descriptor_size as usize) {
        used += inodes_per_group.saturating_sub(little_endian(&group[GROUP_FREE_INODES]));
        directories += little_endian(&group[GROUP_DIRECTORIES]);
    }
    // The superblock keeps the same count, and the two have to agree.
    if used + field(FREE_INODES_COUNT) != field(INODES_COUNT) {
        return Ok(Emptiness::unclean());
    }

    // The root directory is among the reserved inodes, and `lost+found` is not.
    let reserved = field(FIRST_INODE).saturating_sub(1);
    let own_files = OWN_INODES.into_iter().filter(|place| field(place.clone()) > reserved).count() as u64;
    let lost_and_found = u64::from(directories >= 2);
    Ok(used.checked_sub(reserved + own_files + lost_and_found).map_or(Emptiness::unreadable(), Emptiness::counted))
}
