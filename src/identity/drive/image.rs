//! Bounded reads from a device or an image.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

/// A directory on a real config drive fills a sector or two.
pub const DIRECTORY_LIMIT: u64 = 1 << 20;

#[derive(Debug)]
pub enum DriveError {
    /// Reading again may work.
    Io(io::Error),
    Outside,
    Loop,
    TooLarge,
    Damaged(&'static str),
    NoDocument,
    UnknownFormat,
}

impl fmt::Display for DriveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Outside => f.write_str("its structures point outside the drive"),
            Self::Loop => f.write_str("its structures loop"),
            Self::TooLarge => f.write_str("its document or a directory is larger than 1 MiB"),
            Self::Damaged(what) => write!(f, "it is damaged: {what}"),
            Self::NoDocument => write!(f, "it has no {}", crate::identity::document::PATH),
            Self::UnknownFormat => f.write_str("it is neither ISO 9660 nor FAT"),
        }
    }
}

impl From<io::Error> for DriveError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Outside } else { Self::Io(error) }
    }
}

pub struct Image<R> {
    source: R,
    size: u64,
}

impl<R: Read + Seek> Image<R> {
    pub fn new(mut source: R) -> io::Result<Self> {
        Ok(Self { size: source.seek(SeekFrom::End(0))?, source })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Callers bound `length`.
    pub fn read(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, DriveError> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            return Err(DriveError::Outside);
        }
        let mut bytes = vec![0; length as usize];
        self.source.seek(SeekFrom::Start(offset))?;
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// A little-endian number.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn label(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches([' ', '\0']).to_owned()
}
