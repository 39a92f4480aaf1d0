//! Just enough of ISO 9660 (ECMA-119), with Joliet and Rock Ridge names, to read one file.
//!
//! The drive starts with a list of volume descriptors, each of which may point to a tree of directories. A directory
//! is a list of records, and a record names one run of blocks.

use super::image::{DIRECTORY_LIMIT, DriveError, Image, little_endian, padded_text};
use std::io::{Read, Seek};
use std::ops::Range;

const SECTOR_SIZE: u64 = 2048;

/// The sectors in which volume descriptors are looked for.
const DESCRIPTOR_SECTORS: Range<u64> = 16..48;

// The types of volume descriptor.
const PRIMARY: u8 = 1;
const SUPPLEMENTARY: u8 = 2;
const TERMINATOR: u8 = 255;

// The fields of a volume descriptor.
const MAGIC: Range<usize> = 1..6;
const VOLUME_LABEL: Range<usize> = 40..72;
const CHARACTER_SET: Range<usize> = 88..90;
const BLOCK_SIZE: Range<usize> = 128..130;
const ROOT_RECORD: Range<usize> = 156..190;

// The fields of a directory record.
const ATTRIBUTE_BLOCKS: usize = 1;
const FIRST_BLOCK: Range<usize> = 2..6;
const DATA_LENGTH: Range<usize> = 10..14;
const FLAGS: usize = 25;
const NAME_LENGTH: usize = 32;
const NAME_START: usize = 33;

/// The bit in a record's flags that marks a directory.
const DIRECTORY_FLAG: u8 = 2;

/// An ISO 9660 filesystem.
pub struct Iso {
    pub label: String,
    /// The primary tree, and Joliet's if there is one. Both lead to the same files.
    trees: Vec<Tree>,
}

/// One tree of directories.
struct Tree {
    root: Extent,
    block_size: u64,
    names: Names,
}

/// How a tree spells its names.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    /// In ASCII, perhaps shortened, and perhaps with the full name in a Rock Ridge entry.
    Primary,
    /// In big-endian UTF-16.
    Joliet,
}

/// Where the content of a file or a directory is.
#[derive(Clone, Copy)]
struct Extent {
    block: u64,
    /// The size in bytes.
    length: u64,
    is_directory: bool,
}

impl Iso {
    /// Reads the volume descriptors. None if the image is not ISO 9660.
    pub fn detect(image: &mut Image<impl Read + Seek>) -> Result<Option<Self>, DriveError> {
        let mut label = None;
        let mut trees: Vec<Tree> = Vec::new();

        for sector in DESCRIPTOR_SECTORS {
            if (sector + 1) * SECTOR_SIZE > image.size() {
                break;
            }

            let descriptor = image.read(sector * SECTOR_SIZE, SECTOR_SIZE)?;
            let kind = descriptor[0];
            if &descriptor[MAGIC] != b"CD001" || kind == TERMINATOR {
                break;
            }

            if kind == PRIMARY && label.is_none() {
                label = Some(padded_text(&descriptor[VOLUME_LABEL]));
                trees.push(Tree::new(&descriptor, Names::Primary));
            }

            let is_joliet = kind == SUPPLEMENTARY && &descriptor[CHARACTER_SET] == b"%/";
            if is_joliet && !trees.iter().any(|tree| tree.names == Names::Joliet) {
                trees.push(Tree::new(&descriptor, Names::Joliet));
            }
        }

        Ok(label.map(|label| Self { label, trees }))
    }

    /// Reads the file at `path`, unless it is larger than `limit` bytes.
    pub fn read_file(
        &self,
        image: &mut Image<impl Read + Seek>,
        path: &str,
        limit: u64,
    ) -> Result<Vec<u8>, DriveError> {
        for tree in &self.trees {
            match tree.read_file(image, path, limit) {
                // Tools other than Nova's shorten the primary tree's names, so the next tree may still have it.
                Err(DriveError::NoDocument) => continue,
                result => return result,
            }
        }
        Err(DriveError::NoDocument)
    }
}

impl Tree {
    fn new(descriptor: &[u8], names: Names) -> Self {
        Self {
            root: Extent::of_record(&descriptor[ROOT_RECORD]),
            block_size: little_endian(&descriptor[BLOCK_SIZE]),
            names,
        }
    }

    /// Walks down from the root to the file, and reads it.
    fn read_file(&self, image: &mut Image<impl Read + Seek>, path: &str, limit: u64) -> Result<Vec<u8>, DriveError> {
        let mut current = self.root;
        let mut visited = Vec::new();

        for name in path.split('/') {
            if !current.is_directory {
                return Err(DriveError::NoDocument);
            }
            visited.push(current.block);

            let directory = self.read_extent(image, current, DIRECTORY_LIMIT)?;
            current = self.find(&directory, name)?;

            // An empty file has no blocks, so its block number may be anything.
            if current.length > 0 && visited.contains(&current.block) {
                return Err(DriveError::Loop);
            }
        }

        if current.is_directory {
            return Err(DriveError::NoDocument);
        }
        self.read_extent(image, current, limit)
    }

    fn read_extent(
        &self,
        image: &mut Image<impl Read + Seek>,
        extent: Extent,
        limit: u64,
    ) -> Result<Vec<u8>, DriveError> {
        if extent.length > limit {
            return Err(DriveError::TooLarge);
        }
        image.read(extent.block * self.block_size, extent.length)
    }

    /// Looks for a name, in any letter case, among the records of a directory.
    fn find(&self, directory: &[u8], wanted: &str) -> Result<Extent, DriveError> {
        // Records never cross a sector; zeros fill what is left of one.
        for sector in directory.chunks(SECTOR_SIZE as usize) {
            let mut rest = sector;

            while !rest.is_empty() && rest[0] != 0 {
                let length = usize::from(rest[0]);
                if length <= NAME_START || length > rest.len() {
                    return Err(DriveError::Damaged("a directory record has an impossible length"));
                }

                let (record, tail) = rest.split_at(length);
                if self.name_of(record)?.eq_ignore_ascii_case(wanted) {
                    return Ok(Extent::of_record(record));
                }
                rest = tail;
            }
        }

        Err(DriveError::NoDocument)
    }

    /// The name in a record, without the version number that ISO 9660 puts after it.
    fn name_of(&self, record: &[u8]) -> Result<String, DriveError> {
        let length = usize::from(record[NAME_LENGTH]);
        let Some((identifier, rest)) = record[NAME_START..].split_at_checked(length) else {
            return Err(DriveError::Damaged("a name is longer than its record"));
        };

        let name = match self.names {
            Names::Joliet => {
                let (pairs, _) = identifier.as_chunks();
                let units: Vec<u16> = pairs.iter().copied().map(u16::from_be_bytes).collect();
                String::from_utf16_lossy(&units)
            }
            Names::Primary => {
                // One byte of padding follows a name of even length.
                let padding = 1 - length % 2;
                let system_use = rest.get(padding..).unwrap_or_default();
                String::from_utf8_lossy(rock_ridge_name(system_use).unwrap_or(identifier)).into_owned()
            }
        };

        Ok(name.trim_end_matches(";1").to_owned())
    }
}

impl Extent {
    fn of_record(record: &[u8]) -> Self {
        Self {
            // Extended attributes, if there are any, come before the content.
            block: little_endian(&record[FIRST_BLOCK]) + u64::from(record[ATTRIBUTE_BLOCKS]),
            length: little_endian(&record[DATA_LENGTH]),
            is_directory: record[FLAGS] & DIRECTORY_FLAG != 0,
        }
    }
}

/// The full name that Rock Ridge keeps at the end of a record, if there is one.
///
/// That area is a list of entries. Each starts with two letters, its length and a version. In the entry `NM`, a byte
/// of flags and the name follow.
fn rock_ridge_name(mut system_use: &[u8]) -> Option<&[u8]> {
    const ENTRY_HEADER: usize = 4;

    loop {
        let length = usize::from(*system_use.get(2)?);
        if length < ENTRY_HEADER {
            return None;
        }

        let (entry, rest) = system_use.split_at_checked(length)?;
        if entry.starts_with(b"NM") {
            return entry.get(ENTRY_HEADER + 1..);
        }
        system_use = rest;
    }
}
