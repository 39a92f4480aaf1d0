//! Just enough of FAT12, FAT16 and FAT32, with long names, to read one file.
//!
//! The drive holds a boot sector, the allocation tables, the root directory (except in FAT32), and then the clusters.
//! A file or directory is a chain of clusters, and the table says which cluster follows each.

use super::image::{DIRECTORY_LIMIT, DriveError, Image, little_endian, padded_text};
use std::collections::HashSet;
use std::io::{Read, Seek};

const BOOT_SECTOR_SIZE: u64 = 512;
const ENTRY_SIZE: usize = 32;

/// The number of the first cluster. The table's first two entries are reserved.
const FIRST_CLUSTER: u64 = 2;

/// The fewest clusters that FAT16 has. Nothing else tells it from FAT12.
const FEWEST_FAT16_CLUSTERS: u64 = 4085;

// The first byte of a directory entry that is not in use.
const END_OF_DIRECTORY: u8 = 0;
const DELETED: u8 = 0xe5;

// The attributes of a directory entry.
const VOLUME_LABEL: u8 = 0x08;
const DIRECTORY: u8 = 0x10;
const LONG_NAME: u8 = 0x0f;

/// A FAT filesystem. Offsets and sizes are in bytes.
pub struct Fat {
    pub label: String,
    /// The width of each entry of the table: 12, 16 or 32.
    bits: u64,
    table_offset: u64,
    root: Root,
    clusters_offset: u64,
    cluster_size: u64,
    cluster_count: u64,
}

/// Where the root directory is.
#[derive(Clone, Copy)]
enum Root {
    /// In an area of its own, as in FAT12 and FAT16.
    Fixed { offset: u64, length: u64 },
    /// In the chain that starts at this cluster, as in FAT32.
    Chain(u64),
}

impl Fat {
    /// Reads the boot sector and the label. None if the image is not FAT.
    pub fn detect(image: &mut Image<impl Read + Seek>) -> Result<Option<Self>, DriveError> {
        if image.size() < BOOT_SECTOR_SIZE {
            return Ok(None);
        }

        let boot_sector = image.read(0, BOOT_SECTOR_SIZE)?;
        let Some(mut fat) = Self::from_boot_sector(&boot_sector) else { return Ok(None) };

        // As for blkid, the label in the root directory wins over the boot sector's.
        if let Ok(root) = fat.read_root(image)
            && let Some(entry) = entries(&root).find(|entry| entry.is_volume_label())
        {
            fat.label = padded_text(entry.raw_name());
        }

        Ok(Some(fat))
    }

    /// Works out the layout. None if the numbers are not those of a FAT filesystem.
    fn from_boot_sector(boot: &[u8]) -> Option<Self> {
        let sector_size = little_endian(&boot[11..13]);
        let sectors_per_cluster = u64::from(boot[13]);
        let reserved_sectors = little_endian(&boot[14..16]);
        let table_count = u64::from(boot[16]);
        let root_entries = little_endian(&boot[17..19]);

        let is_plausible = matches!(sector_size, 512 | 1024 | 2048 | 4096)
            && sectors_per_cluster.is_power_of_two()
            && reserved_sectors > 0
            && table_count > 0;
        if !is_plausible {
            return None;
        }

        // Each of these two has a 16-bit field, which is zero when the 32-bit one is in use.
        let short_total = little_endian(&boot[19..21]);
        let total_sectors = if short_total == 0 { little_endian(&boot[32..36]) } else { short_total };
        let short_table = little_endian(&boot[22..24]);
        let is_fat32 = short_table == 0;
        let table_sectors = if is_fat32 { little_endian(&boot[36..40]) } else { short_table };

        let root_offset = (reserved_sectors + table_count * table_sectors) * sector_size;
        let root_length = root_entries * ENTRY_SIZE as u64;
        let clusters_offset = root_offset + root_length.next_multiple_of(sector_size);
        let cluster_size = sectors_per_cluster * sector_size;
        let cluster_count = (total_sectors * sector_size).checked_sub(clusters_offset)? / cluster_size;

        let mut fat = Self {
            label: padded_text(&boot[43..54]),
            bits: if cluster_count < FEWEST_FAT16_CLUSTERS { 12 } else { 16 },
            table_offset: reserved_sectors * sector_size,
            root: Root::Fixed { offset: root_offset, length: root_length },
            clusters_offset,
            cluster_size,
            cluster_count,
        };
        if is_fat32 {
            fat.label = padded_text(&boot[71..82]);
            fat.bits = 32;
            fat.root = Root::Chain(little_endian(&boot[44..48]));
        }
        Some(fat)
    }

    /// Reads the file at `path`, which is inside a directory, unless it is larger than `limit` bytes.
    pub fn read_file(
        &self,
        image: &mut Image<impl Read + Seek>,
        path: &str,
        limit: u64,
    ) -> Result<Vec<u8>, DriveError> {
        let (parents, file_name) = path.rsplit_once('/').unwrap_or_default();
        let mut visited = HashSet::new();

        let mut directory = self.read_root(image)?;
        for name in parents.split('/') {
            let entry = find(&directory, name).ok_or(DriveError::NoDocument)?;
            if !entry.is_directory() {
                return Err(DriveError::NoDocument);
            }
            directory = self.read_chain(image, self.first_cluster(entry), DIRECTORY_LIMIT, &mut visited)?;
        }

        let entry = find(&directory, file_name).ok_or(DriveError::NoDocument)?;
        if entry.is_directory() {
            return Err(DriveError::NoDocument);
        }

        let size = entry.file_size();
        if size == 0 {
            return Ok(Vec::new());
        }
        if size > limit {
            return Err(DriveError::TooLarge);
        }

        let mut content = self.read_chain(image, self.first_cluster(entry), limit, &mut visited)?;
        if (content.len() as u64) < size {
            return Err(DriveError::Damaged("the document has fewer clusters than its size needs"));
        }
        content.truncate(size as usize);
        Ok(content)
    }

    /// The name of the first file or directory, if there is any.
    pub fn first_entry(&self, image: &mut Image<impl Read + Seek>) -> Result<Option<String>, DriveError> {
        let root = self.read_root(image)?;
        let pieces: Vec<Entry> = entries(&root)
            .filter(|entry| !entry.is_volume_label())
            .take_while(|entry| entry.is_long_name_piece())
            .collect();
        let Some(entry) = entries(&root).find(|entry| !entry.is_volume_label() && !entry.is_long_name_piece()) else {
            return Ok(None);
        };

        let long_name = entry.long_name(&pieces);
        Ok(Some(if long_name.is_empty() { entry.short_name() } else { long_name }))
    }

    fn read_root(&self, image: &mut Image<impl Read + Seek>) -> Result<Vec<u8>, DriveError> {
        match self.root {
            Root::Fixed { offset, length } => image.read(offset, length),
            Root::Chain(first) => self.read_chain(image, first, DIRECTORY_LIMIT, &mut HashSet::new()),
        }
    }

    /// The cluster at which an entry's content starts. Only FAT32 has a high half.
    fn first_cluster(&self, entry: Entry) -> u64 {
        let low = little_endian(&entry.0[26..28]);
        let high = if self.bits == 32 { little_endian(&entry.0[20..22]) } else { 0 };

        (high << 16) | low
    }

    /// Reads all clusters of a chain. Meeting one that is in `visited` is a loop.
    fn read_chain(
        &self,
        image: &mut Image<impl Read + Seek>,
        first: u64,
        limit: u64,
        visited: &mut HashSet<u64>,
    ) -> Result<Vec<u8>, DriveError> {
        // The eight highest values end a chain.
        let end_of_chain = self.entry_mask() - 7;
        let mut content = Vec::new();
        let mut cluster = first;

        while cluster < end_of_chain {
            if !(FIRST_CLUSTER..FIRST_CLUSTER + self.cluster_count).contains(&cluster) {
                return Err(DriveError::OutOfBounds);
            }
            if !visited.insert(cluster) {
                return Err(DriveError::Loop);
            }
            if content.len() as u64 >= limit {
                return Err(DriveError::TooLarge);
            }

            let offset = self.clusters_offset + (cluster - FIRST_CLUSTER) * self.cluster_size;
            content.extend(image.read(offset, self.cluster_size)?);
            cluster = self.next_cluster(image, cluster)?;
        }

        Ok(content)
    }

    /// Looks up in the table what follows a cluster. In FAT12, every other entry starts in the middle of a byte.
    fn next_cluster(&self, image: &mut Image<impl Read + Seek>, cluster: u64) -> Result<u64, DriveError> {
        let first_bit = cluster * self.bits;
        let bytes = image.read(self.table_offset + first_bit / 8, self.bits.div_ceil(8))?;

        Ok((little_endian(&bytes) >> (first_bit % 8)) & self.entry_mask())
    }

    /// The bits of a table entry that count. FAT32 uses only 28 of its 32.
    fn entry_mask(&self) -> u64 {
        (1 << self.bits.min(28)) - 1
    }
}

/// One entry of a directory: a file, a directory, the volume label, or a piece of the next entry's long name.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a [u8; ENTRY_SIZE]);

impl<'a> Entry<'a> {
    fn attributes(self) -> u8 {
        self.0[11]
    }

    fn is_long_name_piece(self) -> bool {
        self.attributes() == LONG_NAME
    }

    fn is_volume_label(self) -> bool {
        !self.is_long_name_piece() && self.attributes() & VOLUME_LABEL != 0
    }

    fn is_directory(self) -> bool {
        self.attributes() & DIRECTORY != 0
    }

    fn file_size(self) -> u64 {
        little_endian(&self.0[28..32])
    }

    /// The eight characters of the name and the three of the extension, each padded with spaces.
    fn raw_name(self) -> &'a [u8] {
        &self.0[..11]
    }

    /// The name in the form `NAME.EXT`.
    fn short_name(self) -> String {
        let (stem, extension) = self.raw_name().split_at(8);

        format!("{}.{}", padded_text(stem), padded_text(extension)).trim_end_matches('.').to_owned()
    }

    /// The long name that the entries before this one spell. It is empty if they are not this entry's.
    ///
    /// The last piece comes first, and each carries a checksum of the short name that it belongs to.
    fn long_name(self, pieces: &[Entry]) -> String {
        let mut checksum = 0_u8;
        for &byte in self.raw_name() {
            checksum = checksum.rotate_right(1).wrapping_add(byte);
        }

        let mut bytes = Vec::new();
        for Entry(piece) in pieces.iter().rev() {
            if piece[13] != checksum {
                break;
            }
            // The characters are spread over three fields.
            bytes.extend_from_slice(&piece[1..11]);
            bytes.extend_from_slice(&piece[14..26]);
            bytes.extend_from_slice(&piece[28..]);
        }

        let (pairs, _) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).take_while(|&unit| unit != 0).collect();
        String::from_utf16_lossy(&units)
    }
}

/// The entries of a directory that are in use.
fn entries(directory: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let (slots, _) = directory.as_chunks::<ENTRY_SIZE>();

    slots.iter().take_while(|slot| slot[0] != END_OF_DIRECTORY).filter(|slot| slot[0] != DELETED).map(Entry)
}

/// Looks for a file or directory by its long or its short name, in any letter case.
fn find<'a>(directory: &'a [u8], wanted: &str) -> Option<Entry<'a>> {
    let mut pieces = Vec::new();

    for entry in entries(directory) {
        if entry.is_long_name_piece() {
            pieces.push(entry);
            continue;
        }

        let has_name =
            entry.long_name(&pieces).eq_ignore_ascii_case(wanted) || entry.short_name().eq_ignore_ascii_case(wanted);
        if has_name && !entry.is_volume_label() {
            return Some(entry);
        }
        pieces.clear();
    }

    None
}
