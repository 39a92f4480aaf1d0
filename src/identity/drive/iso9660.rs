//! Just enough of ECMA-119, with Joliet and Rock Ridge names, to read one file.

use super::image::{DIRECTORY_LIMIT, DriveError, Image, label, number};
use std::io::{Read, Seek};

const SECTOR: u64 = 2048;
const DESCRIPTORS: std::ops::Range<u64> = 16..48;
const RECORD_HEADER: usize = 33;

pub struct Iso {
    pub label: String,
    /// The primary tree, and Joliet's if there is one.
    trees: Vec<Tree>,
}

struct Tree {
    root: Extent,
    block_size: u64,
    joliet: bool,
}

#[derive(Clone, Copy)]
struct Extent {
    block: u64,
    length: u64,
    is_directory: bool,
}

impl Iso {
    pub fn detect(image: &mut Image<impl Read + Seek>) -> Result<Option<Self>, DriveError> {
        let (mut name, mut trees) = (None, Vec::new());
        for sector in DESCRIPTORS.take_while({
            let size = image.size();
            move |sector| (sector + 1) * SECTOR <= size
        }) {
            let descriptor = image.read(sector * SECTOR, SECTOR)?;
            let tree = |joliet: bool| Tree {
                root: extent(&descriptor[156..]),
                block_size: number(&descriptor[128..130]),
                joliet,
            };
            match descriptor[0] {
                _ if &descriptor[1..6] != b"CD001" => break,
                1 if name.is_none() => {
                    name = Some(label(&descriptor[40..72]));
                    trees.push(tree(false));
                }
                2 if descriptor[88..].starts_with(b"%/") && !trees.iter().any(|tree: &Tree| tree.joliet) => {
                    trees.push(tree(true))
                }
                255 => break,
                _ => {}
            }
        }
        Ok(name.map(|label| Self { label, trees }))
    }

    pub fn read(&self, image: &mut Image<impl Read + Seek>, path: &str, limit: u64) -> Result<Vec<u8>, DriveError> {
        for tree in &self.trees {
            match tree.read(image, path, limit) {
                // Tools other than Nova's shorten the primary tree's names.
                Err(DriveError::NoDocument) => {}
                result => return result,
            }
        }
        Err(DriveError::NoDocument)
    }
}

impl Tree {
    fn read(&self, image: &mut Image<impl Read + Seek>, path: &str, limit: u64) -> Result<Vec<u8>, DriveError> {
        let mut content = |extent: Extent, limit: u64| match extent.length {
            length if length > limit => Err(DriveError::TooLarge),
            length => image.read(extent.block * self.block_size, length),
        };
        let (mut current, mut visited) = (self.root, Vec::new());
        for name in path.split('/') {
            if !current.is_directory {
                return Err(DriveError::NoDocument);
            }
            visited.push(current.block);
            current = self.find(&content(current, DIRECTORY_LIMIT)?, name)?;
            if visited.contains(&current.block) && current.length > 0 {
                return Err(DriveError::Loop);
            }
        }
        if current.is_directory { Err(DriveError::NoDocument) } else { content(current, limit) }
    }

    fn find(&self, directory: &[u8], wanted: &str) -> Result<Extent, DriveError> {
        // Records never cross a sector; zeros fill what is left of one.
        for mut rest in directory.chunks(SECTOR as usize) {
            while let Some(&length) = rest.first().filter(|&&length| length > 0) {
                let split =
                    rest.split_at_checked(usize::from(length)).filter(|(record, _)| record.len() > RECORD_HEADER);
                let (record, tail) = split.ok_or(DriveError::Damaged("a directory record has an impossible length"))?;
                if self.name(record)?.eq_ignore_ascii_case(wanted) {
                    return Ok(extent(record));
                }
                rest = tail;
            }
        }
        Err(DriveError::NoDocument)
    }

    fn name(&self, record: &[u8]) -> Result<String, DriveError> {
        let length = usize::from(record[RECORD_HEADER - 1]);
        let split = record[RECORD_HEADER..].split_at_checked(length);
        let (identifier, rest) = split.ok_or(DriveError::Damaged("a name is longer than its record"))?;
        let name = if self.joliet {
            String::from_utf16_lossy(
                &identifier.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect::<Vec<_>>(),
            )
        } else {
            let system_use = rest.get(1 - length % 2..).unwrap_or_default();
            String::from_utf8_lossy(rock_ridge_name(system_use).unwrap_or(identifier)).into_owned()
        };
        Ok(name.trim_end_matches(";1").to_owned())
    }
}

fn rock_ridge_name(mut system_use: &[u8]) -> Option<&[u8]> {
    loop {
        let length = usize::from(*system_use.get(2).filter(|&&length| length >= 4)?);
        let (entry, rest) = system_use.split_at_checked(length)?;
        if entry.starts_with(b"NM") {
            return entry.get(5..);
        }
        system_use = rest;
    }
}

fn extent(record: &[u8]) -> Extent {
    let attribute_blocks = u64::from(record[1]);
    Extent {
        block: number(&record[2..6]) + attribute_blocks,
        length: number(&record[10..14]),
        is_directory: record[25] & 2 != 0,
    }
}
