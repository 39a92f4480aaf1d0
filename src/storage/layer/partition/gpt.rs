//! Extends a partition in a GPT, in such a way that a cut at any moment leaves a valid primary table.
//!
//! The header has a checksum of the entries, which are in other sectors. The usual tools write one after the other, and
//! Linux does not boot from the backup if a cut comes in between. So here the header, which is one sector, is first
//! pointed at the new backup's entries, and is pointed back once its own are up to date.

use super::{Extension, Sectors, get, mbr, refuse, set};
use anyhow::Result;
use crc::{Crc, NoTable};
use std::ops::Range;

/// Without a table, which would only take room.
const CRC_32: Crc<u32, NoTable> = Crc::<u32, NoTable>::new(&crc::CRC_32_ISO_HDLC);

const PRIMARY_HEADER: u64 = 1;
const PRIMARY_ENTRIES: u64 = 2;

// The fields of a header, from the UEFI specification.
const SIGNATURE: &[u8] = b"EFI PART";
const HEADER_SIZE: Range<usize> = 12..16;
const HEADER_CHECKSUM: Range<usize> = 16..20;
const OWN_SECTOR: Range<usize> = 24..32;
const OTHER_SECTOR: Range<usize> = 32..40;
const LAST_USABLE: Range<usize> = 48..56;
const ENTRIES_SECTOR: Range<usize> = 72..80;
const ENTRY_COUNT: Range<usize> = 80..84;
const ENTRY_SIZE: Range<usize> = 84..88;
const ENTRIES_CHECKSUM: Range<usize> = 88..92;

// The fields of an entry.
const KIND: Range<usize> = 0..16;
const FIRST_SECTOR: Range<usize> = 32..40;
const LAST_SECTOR: Range<usize> = 40..48;
const USUAL_ENTRY_SIZE: usize = 128;
const MOST_ENTRIES: u64 = 4096;

/// The type of the one entry in the MBR that keeps older tools off a GPT.
const PROTECTIVE: u8 = 0xee;

/// The primary table.
struct Table {
    header: Vec<u8>,
    /// Whole sectors of them.
    entries: Vec<u8>,
}

pub fn extend(disk: &Sectors, number: u32) -> Result<Extension> {
    let mut table = Table::read(disk)?;
    let protective = protective_mbr(disk)?;

    let mut writes = Vec::new();
    if get(&table.header, ENTRIES_SECTOR) != PRIMARY_ENTRIES {
        // An earlier run was cut. That is finished first, since the backup is about to be written again.
        writes.extend(table.primary_writes(disk));
    }

    let index = number as usize - 1;
    let Some(Range { start, end }) = table.extent(index) else { return Err(refuse("its table does not have it")) };
    let is_last = (0..table.count()).filter_map(|other| table.extent(other)).all(|other| other.end <= end);
    let backup_entries = disk.count - 1 - table.entries.len() as u64 / disk.size;
    let new_end = if is_last { disk.extended_end(end, backup_entries) } else { end };

    if new_end > end {
        set(&mut table.entries[index * USUAL_ENTRY_SIZE..], LAST_SECTOR, new_end - 1);
        set(&mut table.header, LAST_USABLE, backup_entries - 1);

        let backup_header = disk.count - 1;
        writes.extend([
            (0, protective),
            (backup_entries * disk.size, table.entries.clone()),
            (backup_header * disk.size, table.header_at(backup_header, PRIMARY_HEADER, backup_entries)),
            (PRIMARY_HEADER * disk.size, table.header_at(PRIMARY_HEADER, backup_header, backup_entries)),
        ]);
        set(&mut table.header, OTHER_SECTOR, backup_header);
        writes.extend(table.primary_writes(disk));
    }
    Ok(Extension { extent: start * disk.size..new_end * disk.size, writes })
}

/// The first sector, with its one entry covering the disk as it is now.
fn protective_mbr(disk: &Sectors) -> Result<Vec<u8>> {
    let mut sector = disk.read(0, 1)?;
    let (entries, _) = sector[mbr::ENTRIES].as_chunks_mut::<{ mbr::ENTRY_SIZE }>();

    for entry in entries {
        match entry[mbr::KIND] {
            0 => {}
            PROTECTIVE => set(entry, mbr::SECTOR_COUNT, (disk.count - 1).min(mbr::MOST_SECTORS)),
            _ => return Err(refuse("its disk has partitions in both a GPT and an MBR")),
        }
    }
    Ok(sector)
}

impl Table {
    fn read(disk: &Sectors) -> Result<Self> {
        let damaged = || refuse("its GPT is damaged; `sfdisk --verify` says how");
        let header = disk.read(PRIMARY_HEADER, 1)?;

        let has_a_size = (92..=disk.size).contains(&get(&header, HEADER_SIZE));
        if !header.starts_with(SIGNATURE) || !has_a_size || get(&header, HEADER_CHECKSUM) != checksum_of(&header) {
            return Err(damaged());
        }

        let count = get(&header, ENTRY_COUNT);
        let sectors = (count * USUAL_ENTRY_SIZE as u64).div_ceil(disk.size);
        let backup_header = get(&header, OTHER_SECTOR);
        let place = get(&header, ENTRIES_SECTOR);
        let is_in_a_known_place = place == PRIMARY_ENTRIES || Some(place) == backup_header.checked_sub(sectors);
        if get(&header, ENTRY_SIZE) != USUAL_ENTRY_SIZE as u64 || count > MOST_ENTRIES || !is_in_a_known_place {
            return Err(refuse("its GPT has an unusual layout"));
        }

        let table = Self { entries: disk.read(place, sectors)?, header };
        if backup_header >= disk.count || get(&table.header, ENTRIES_CHECKSUM) != table.entries_checksum() {
            return Err(damaged());
        }

        // Both tables are about to be written, so no partition may reach into either.
        let room = PRIMARY_ENTRIES + sectors..backup_header.saturating_sub(sectors);
        let fits =
            |extent: Range<u64>| room.start <= extent.start && extent.start < extent.end && extent.end <= room.end;
        if room.is_empty() || !(0..table.count()).filter_map(|index| table.extent(index)).all(fits) {
            return Err(damaged());
        }
        Ok(table)
    }

    fn count(&self) -> usize {
        get(&self.header, ENTRY_COUNT) as usize
    }

    /// The sectors of an entry that is in use.
    fn extent(&self, index: usize) -> Option<Range<u64>> {
        let entry = self.entries.chunks_exact(USUAL_ENTRY_SIZE).take(self.count()).nth(index)?;

        (entry[KIND] != [0; 16]).then(|| get(entry, FIRST_SECTOR)..get(entry, LAST_SECTOR).saturating_add(1))
    }

    fn entries_checksum(&self) -> u64 {
        CRC_32.checksum(&self.entries[..self.count() * USUAL_ENTRY_SIZE]).into()
    }

    /// The header as it is to be written in the sector `own`.
    fn header_at(&self, own: u64, other: u64, entries: u64) -> Vec<u8> {
        let mut header = self.header.clone();

        set(&mut header, OWN_SECTOR, own);
        set(&mut header, OTHER_SECTOR, other);
        set(&mut header, ENTRIES_SECTOR, entries);
        set(&mut header, ENTRIES_CHECKSUM, self.entries_checksum());

        let checksum = checksum_of(&header);
        set(&mut header, HEADER_CHECKSUM, checksum);
        header
    }

    /// Puts the entries in their usual place, and then points the header at them.
    fn primary_writes(&self, disk: &Sectors) -> [(u64, Vec<u8>); 2] {
        let header = self.header_at(PRIMARY_HEADER, get(&self.header, OTHER_SECTOR), PRIMARY_ENTRIES);

        [(PRIMARY_ENTRIES * disk.size, self.entries.clone()), (PRIMARY_HEADER * disk.size, header)]
    }
}

/// A header's checksum is taken with its own field as zeros.
fn checksum_of(header: &[u8]) -> u64 {
    let mut bytes = header[..get(header, HEADER_SIZE) as usize].to_vec();

    set(&mut bytes, HEADER_CHECKSUM, 0);
    CRC_32.checksum(&bytes).into()
}

/// Gives the primary table the checksums that its bytes call for, and returns whether the disk has one.
#[cfg(any(test, feature = "fuzzing"))]
pub fn mend_checksums(disk: &Sectors) -> bool {
    let header = disk.read(PRIMARY_HEADER, 1).unwrap();
    let (count, place) = (get(&header, ENTRY_COUNT), get(&header, ENTRIES_SECTOR));
    let has_a_size = (92..=disk.size).contains(&get(&header, HEADER_SIZE));
    let is_gpt = header.starts_with(SIGNATURE);

    if has_a_size
        && is_gpt
        && count <= MOST_ENTRIES
        && let Ok(entries) = disk.read(place, (count * USUAL_ENTRY_SIZE as u64).div_ceil(disk.size))
    {
        let other = get(&header, OTHER_SECTOR);
        let mended = Table { header, entries }.header_at(PRIMARY_HEADER, other, place);
        std::os::unix::fs::FileExt::write_all_at(disk.device, &mended, PRIMARY_HEADER * disk.size).unwrap();
    }
    is_gpt
}
