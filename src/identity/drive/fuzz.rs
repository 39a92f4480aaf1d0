//! Whatever a drive holds, only a bounded part of it is read.

use super::{Drive, Filesystem, document};
use std::io::{self, Read, Seek, SeekFrom};

const MOST_READ: usize = 10 << 20;
const ISO_SYSTEM_AREA: u64 = 32 << 10;

/// Zeros, with `bytes` at `start`, so that a small input can be a large drive.
struct Sparse<'a> {
    bytes: &'a [u8],
    start: u64,
    size: u64,
    position: u64,
    read: usize,
}

impl Read for Sparse<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read += buffer.len();
        assert!(self.read <= MOST_READ, "read too much");
        assert!(self.position + buffer.len() as u64 <= self.size, "read past the end");
        let zeros = self.start.saturating_sub(self.position);
        let mut bytes = self.bytes.get(self.position.saturating_sub(self.start) as usize..).unwrap_or_default();
        buffer.fill(0);
        self.position += buffer.len() as u64;
        let _copied = bytes.read(buffer.get_mut(zeros as usize..).unwrap_or_default())?;
        Ok(buffer.len())
    }
}

impl Seek for Sparse<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.size.strict_add_signed(offset),
            SeekFrom::Current(offset) => self.position.strict_add_signed(offset),
        };
        Ok(self.position)
    }
}

/// An input of odd length is the start of a huge drive. Any other is all there is.
fn read(bytes: &[u8], start: u64) -> Option<Filesystem> {
    let size = if bytes.len() % 2 == 1 { 1 << 50 } else { start + bytes.len() as u64 };
    let Drive { mut image, filesystem } = Drive::open(Sparse { bytes, start, size, position: 0, read: 0 }).ok()?;
    let content = filesystem.document(&mut image).ok()?;
    assert!(content.len() as u64 <= document::LIMIT);
    Some(filesystem)
}

/// The input starts at the first volume descriptor.
pub fn iso9660(bytes: &[u8]) -> bool {
    matches!(read(bytes, ISO_SYSTEM_AREA), Some(Filesystem::Iso(_)))
}

pub fn fat(bytes: &[u8]) -> bool {
    matches!(read(bytes, 0), Some(Filesystem::Fat(_)))
}
