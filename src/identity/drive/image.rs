//! Reads from a device or an image within its bounds, for both filesystems.

use crate::identity::document;
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

/// The size of the largest directory that is read. One on a real config drive fills a sector or two.
pub const DIRECTORY_LIMIT: u64 = 1 << 20;

/// Why the document could not be read from a drive.
#[derive(Debug)]
pub enum DriveError {
    /// The device failed. This is the only error after which reading again may work.
    Io(io::Error),
    /// The filesystem points past the end of the drive.
    OutOfBounds,
    /// The filesystem points back at something that was already read.
    Loop,
    /// The document or a directory is over its limit.
    TooLarge,
    /// The filesystem contradicts itself in the way described.
    Damaged(&'static str),
    /// The filesystem has no such file.
    NoDocument,
    /// The drive holds no filesystem that we can read.
    UnknownFormat,
}

impl fmt::Display for DriveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::OutOfBounds => f.write_str("its structures point outside the drive"),
            Self::Loop => f.write_str("its structures loop"),
            Self::TooLarge => f.write_str("its document or a directory is larger than 1 MiB"),
            Self::Damaged(what) => write!(f, "it is damaged: {what}"),
            Self::NoDocument => write!(f, "it has no {}", document::PATH),
            Self::UnknownFormat => f.write_str("it is neither ISO 9660 nor FAT"),
        }
    }
}

impl From<io::Error> for DriveError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::OutOfBounds,
            _ => Self::Io(error),
        }
    }
}

/// The bytes of a drive.
pub struct Image<R> {
    source: R,
    size: u64,
}

impl<R: Read + Seek> Image<R> {
    /// Measures the source by seeking, which works for a block device as well as for a file.
    pub fn new(mut source: R) -> io::Result<Self> {
        let size = source.seek(SeekFrom::End(0))?;
        Ok(Self { source, size })
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Reads exactly `length` bytes at `offset`. The caller must bound `length`, since that much is allocated.
    pub fn read(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, DriveError> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            return Err(DriveError::OutOfBounds);
        }

        let mut bytes = vec![0; length as usize];
        self.source.seek(SeekFrom::Start(offset))?;
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// The number in a little-endian field of up to 8 bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    let mut number = 0;
    for &byte in bytes.iter().rev() {
        number = (number << 8) | u64::from(byte);
    }
    number
}

/// The text in a field of fixed width, without the spaces or NULs that fill it up.
pub fn padded_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches([' ', '\0']).to_owned()
}
