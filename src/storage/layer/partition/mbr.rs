//! Extends a primary partition in an MBR. The whole table is in one sector, so one write does it.

use super::{Extension, Sectors, get, refuse, set};
use anyhow::Result;
use std::ops::Range;

/// Where the four entries are in the first sector.
pub const ENTRIES: Range<usize> = 446..510;
pub const ENTRY_SIZE: usize = 16;
pub const KIND: usize = 4;
const LAST_CHS: Range<usize> = 5..8;
const FIRST_SECTOR: Range<usize> = 8..12;
pub const SECTOR_COUNT: Range<usize> = 12..16;

/// The cylinder, head and sector that stand for "see the count".
const BEYOND_CHS: u64 = 0xff_ff_fe;
/// An entry has 32 bits for its sectors, which makes 2 TiB of the usual ones.
pub const MOST_SECTORS: u64 = u32::MAX as u64;

pub fn extend(disk: &Sectors, number: u32) -> Result<Extension> {
    let mut sector = disk.read(0, 1)?;
    let (entries, _) = sector[ENTRIES].as_chunks_mut::<ENTRY_SIZE>();

    if entries.iter().any(|entry| entry[KIND] != 0 && extent(entry).start == 0) {
        return Err(refuse("one of its disk's partitions covers the table itself"));
    }

    let last_end = entries.iter().map(|entry| extent(entry).end).max();
    let Some(entry) = entries.get_mut(number as usize - 1).filter(|entry| entry[KIND] != 0) else {
        return Err(refuse("it is no primary partition, so the extended one around it would have to change too"));
    };

    let Range { start, end } = extent(entry);
    let new_end = if Some(end) == last_end { disk.extended_end(end, disk.count.min(MOST_SECTORS)) } else { end };
    let extent = start * disk.size..new_end * disk.size;
    if new_end == end {
        return Ok(Extension { extent, writes: Vec::new() });
    }

    set(entry, SECTOR_COUNT, new_end - start);
    set(entry, LAST_CHS, BEYOND_CHS);
    Ok(Extension { extent, writes: vec![(0, sector)] })
}

/// An entry's sectors.
fn extent(entry: &[u8]) -> Range<u64> {
    let start = get(entry, FIRST_SECTOR);

    start..start + get(entry, SECTOR_COUNT)
}
