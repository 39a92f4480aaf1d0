//! Counts the inodes in use on XFS. The fields are those of the kernel's xfs_format.h and xfs_log_format.h, and are
//! big-endian.

use super::{Emptiness, read};
use crate::storage::block::probe::superblock::big_endian;
use std::fs::File;
use std::io;
use std::ops::Range;

const BLOCK_SIZE: Range<usize> = 4..8;
const LOG_START: Range<usize> = 48..56;
const GROUP_BLOCKS: Range<usize> = 84..88;
const GROUP_BLOCKS_LOG: usize = 124;
const INODES: Range<usize> = 128..136;
const FREE_INODES: Range<usize> = 136..144;
/// The root directory, and the realtime section's bitmap and summary.
const INODES_OF_A_NEW_ONE: u64 = 3;

/// The unit in which the log is written.
const SECTOR: u64 = 512;
/// How a record's header starts: its magic number, and the count of the pass through the log, here the first.
const RECORD_OF_THE_FIRST_PASS: [u8; 8] = [0xfe, 0xed, 0xba, 0xbe, 0, 0, 0, 1];
const RECORD_LENGTH: Range<usize> = 12..16;
const RECORD_OPERATIONS: Range<usize> = 40..44;
const RECORD_BUFFER_SIZE: Range<usize> = 320..324;
/// A header takes one sector for each of these in the buffer's size.
const BYTES_PER_HEADER_SECTOR: u64 = 32 << 10;
const OPERATION_FLAGS: usize = 9;
const UNMOUNT: u8 = 0x20;
/// A log with more has seen real use.
const MOST_RECORDS: u32 = 1024;

pub fn examine(device: &File) -> io::Result<Emptiness> {
    let superblock = read(device, 0, SECTOR as usize)?;
    let field = |place: Range<usize>| big_endian(&superblock[place]);

    // A block's number has its group in the high bits. It is 0 for a log on another device.
    let log = field(LOG_START);
    let shift = superblock[GROUP_BLOCKS_LOG].min(63);
    let log_block = (log >> shift).saturating_mul(field(GROUP_BLOCKS)).saturating_add(log & ((1 << shift) - 1));
    if log == 0 {
        return Ok(Emptiness::unreadable());
    }
    if !ends_with_an_unmount(device, log_block.saturating_mul(field(BLOCK_SIZE)))? {
        return Ok(Emptiness::unclean());
    }

    let used = field(INODES).checked_sub(field(FREE_INODES).saturating_add(INODES_OF_A_NEW_ONE));
    Ok(used.map_or(Emptiness::unreadable(), Emptiness::counted))
}

/// Whether the last record in the log is that of an unmount. Only then are the superblock's counts up to date.
fn ends_with_an_unmount(device: &File, mut offset: u64) -> io::Result<bool> {
    let mut is_unmount = false;

    for _ in 0..MOST_RECORDS {
        let header = read(device, offset, SECTOR as usize)?;
        if !header.starts_with(&RECORD_OF_THE_FIRST_PASS) {
            return Ok(is_unmount);
        }

        let header_sectors = big_endian(&header[RECORD_BUFFER_SIZE]).div_ceil(BYTES_PER_HEADER_SECTOR).max(1);
        let body = offset + header_sectors * SECTOR;
        let flags = read(device, body, SECTOR as usize)?[OPERATION_FLAGS];

        is_unmount = big_endian(&header[RECORD_OPERATIONS]) == 1 && flags & UNMOUNT != 0;
        offset = body + big_endian(&header[RECORD_LENGTH]).next_multiple_of(SECTOR);
    }
    Ok(false)
}
