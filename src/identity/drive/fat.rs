//! Just enough of FAT12, FAT16 and FAT32, with long names, to read one file.

use super::image::{DIRECTORY_LIMIT, DriveError, Image, label, number};
use std::collections::HashSet;
use std::io::{Read, Seek};

const ENTRY: usize = 32;
const DELETED: u8 = 0xe5;
const VOLUME_LABEL: u8 = 0x08;
const DIRECTORY: u8 = 0x10;
const LONG_NAME: u8 = 0x0f;

pub struct Fat {
    pub label: String,
    /// Bits in each entry of the table.
    width: u64,
    table: u64,
    root: Root,
    data: u64,
    cluster_size: u64,
    clusters: u64,
}

#[derive(Clone, Copy)]
enum Root {
    Fixed { offset: u64, length: u64 },
    Cluster(u64),
}

impl Fat {
    pub fn detect(image: &mut Image<impl Read + Seek>) -> Result<Option<Self>, DriveError> {
        if image.size() < 512 {
            return Ok(None);
        }
        let Some(mut fat) = Self::from_boot_sector(&image.read(0, 512)?) else { return Ok(None) };
        // As for blkid, the label in the root directory wins over the boot sector's.
        if let Ok(root) = fat.root_directory(image)
            && let Some(entry) = entries(&root).find(|entry| entry[11] != LONG_NAME && entry[11] & VOLUME_LABEL != 0)
        {
            fat.label = label(&entry[..11]);
        }
        Ok(Some(fat))
    }

    fn from_boot_sector(boot: &[u8]) -> Option<Self> {
        let field = |at: usize, length: usize| number(&boot[at..at + length]);
        let first_set = |small: u64, large: u64| if small == 0 { large } else { small };
        let (sector, per_cluster, reserved, tables) = (field(11, 2), field(13, 1), field(14, 2), field(16, 1));
        if !matches!(sector, 512 | 1024 | 2048 | 4096) || !per_cluster.is_power_of_two() || reserved == 0 || tables == 0
        {
            return None;
        }
        let is_fat32 = field(22, 2) == 0;
        let after_tables = (reserved + tables * first_set(field(22, 2), field(36, 4))) * sector;
        let root_length = field(17, 2) * ENTRY as u64;
        let data = after_tables + root_length.next_multiple_of(sector);
        let cluster_size = per_cluster * sector;
        let clusters = (first_set(field(19, 2), field(32, 4)) * sector).checked_sub(data)? / cluster_size;
        let (width, root, label_at) = match clusters {
            _ if is_fat32 => (32, Root::Cluster(field(44, 4)), 71),
            ..4085 => (12, Root::Fixed { offset: after_tables, length: root_length }, 43),
            _ => (16, Root::Fixed { offset: after_tables, length: root_length }, 43),
        };
        Some(Self {
            label: label(&boot[label_at..label_at + 11]),
            width,
            table: reserved * sector,
            root,
            data,
            cluster_size,
            clusters,
        })
    }

    pub fn read(&self, image: &mut Image<impl Read + Seek>, path: &str, limit: u64) -> Result<Vec<u8>, DriveError> {
        let (directories, file) = path.rsplit_once('/').unwrap_or_default();
        let mut visited = HashSet::new();
        let mut directory = self.root_directory(image)?;
        for name in directories.split('/') {
            let entry =
                find(&directory, name).filter(|entry| entry[11] & DIRECTORY != 0).ok_or(DriveError::NoDocument)?;
            directory = self.chain(image, self.first_cluster(entry), DIRECTORY_LIMIT, &mut visited)?;
        }
        let entry = find(&directory, file).filter(|entry| entry[11] & DIRECTORY == 0).ok_or(DriveError::NoDocument)?;
        let mut content = match number(&entry[28..32]) {
            0 => Vec::new(),
            size if size > limit => return Err(DriveError::TooLarge),
            _ => self.chain(image, self.first_cluster(entry), limit, &mut visited)?,
        };
        let size = number(&entry[28..32]) as usize;
        if content.len() < size {
            return Err(DriveError::Damaged("the document has fewer clusters than its size needs"));
        }
        content.truncate(size);
        Ok(content)
    }

    fn root_directory(&self, image: &mut Image<impl Read + Seek>) -> Result<Vec<u8>, DriveError> {
        match self.root {
            Root::Fixed { offset, length } => image.read(offset, length),
            Root::Cluster(first) => self.chain(image, first, DIRECTORY_LIMIT, &mut HashSet::new()),
        }
    }

    fn first_cluster(&self, entry: &[u8; ENTRY]) -> u64 {
        number(&entry[26..28]) | if self.width == 32 { number(&entry[20..22]) << 16 } else { 0 }
    }

    fn chain(
        &self,
        image: &mut Image<impl Read + Seek>,
        first: u64,
        limit: u64,
        visited: &mut HashSet<u64>,
    ) -> Result<Vec<u8>, DriveError> {
        let mask = (1 << self.width.min(28)) - 1;
        let (mut content, mut cluster) = (Vec::new(), first);
        // The eight highest values end a chain.
        while cluster < mask - 7 {
            if !(2..self.clusters + 2).contains(&cluster) {
                return Err(DriveError::Outside);
            }
            if !visited.insert(cluster) {
                return Err(DriveError::Loop);
            }
            if content.len() as u64 >= limit {
                return Err(DriveError::TooLarge);
            }
            content.extend(image.read(self.data + (cluster - 2) * self.cluster_size, self.cluster_size)?);
            let bit = cluster * self.width;
            cluster = number(&image.read(self.table + bit / 8, self.width.div_ceil(8))?) >> (bit % 8) & mask;
        }
        Ok(content)
    }
}

fn entries(directory: &[u8]) -> impl Iterator<Item = &[u8; ENTRY]> {
    directory.as_chunks().0.iter().take_while(|entry| entry[0] != 0).filter(|entry| entry[0] != DELETED)
}

fn find<'a>(directory: &'a [u8], wanted: &str) -> Option<&'a [u8; ENTRY]> {
    // A long name comes before its entry, in pieces, the last piece first.
    let mut pieces: Vec<&[u8; ENTRY]> = Vec::new();
    for entry in entries(directory) {
        if entry[11] == LONG_NAME {
            pieces.push(entry);
            continue;
        }
        let checksum = entry[..11].iter().fold(0_u8, |sum, &byte| sum.rotate_right(1).wrapping_add(byte));
        let own_pieces = pieces.drain(..).rev().take_while(|piece| piece[13] == checksum);
        let bytes: Vec<u8> =
            own_pieces.flat_map(|piece| [&piece[1..11], &piece[14..26], &piece[28..]].concat()).collect();
        let units: Vec<u16> =
            bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).take_while(|&unit| unit != 0).collect();
        let short = format!("{}.{}", label(&entry[..8]), label(&entry[8..11]));
        let names = [&String::from_utf16_lossy(&units), short.trim_end_matches('.')];
        if entry[11] & VOLUME_LABEL == 0 && names.iter().any(|name| name.eq_ignore_ascii_case(wanted)) {
            return Some(entry);
        }
    }
    None
}
