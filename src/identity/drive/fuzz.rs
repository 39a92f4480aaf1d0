//! Fuzz targets for the config drive. They check that only a bounded part of a drive is read, whatever it holds.

use super::{Drive, Filesystem, document};
use std::io::{self, Read, Seek, SeekFrom};

/// The most bytes that reading one drive may take.
const MOST_READ: usize = 10 << 20;

/// The unused bytes before the first volume descriptor of ISO 9660.
const ISO_SYSTEM_AREA: u64 = 32 << 10;

const HUGE_DRIVE: u64 = 1 << 50;

/// Reads the input as an ISO 9660 drive from its first volume descriptor on.
pub fn iso9660(bytes: &[u8]) -> bool {
    matches!(read_document(bytes, ISO_SYSTEM_AREA), Some(Filesystem::Iso(_)))
}

/// Reads the input as a FAT drive.
pub fn fat(bytes: &[u8]) -> bool {
    matches!(read_document(bytes, 0), Some(Filesystem::Fat(_)))
}

/// Reads the document from a drive that has `bytes` at `start`, and returns the filesystem that held it.
///
/// An input of odd length is the start of a huge drive. Any other is all there is.
fn read_document(bytes: &[u8], start: u64) -> Option<Filesystem> {
    let size = if bytes.len() % 2 == 1 { HUGE_DRIVE } else { start + bytes.len() as u64 };
    let source = SparseDrive { bytes, start, size, position: 0, total_read: 0 };

    let mut drive = Drive::open(source).ok()?;
    let content = drive.read_document().ok()?;
    assert!(content.len() as u64 <= document::LIMIT);

    Some(drive.filesystem)
}

/// A drive of zeros with `bytes` at `start`, so that a small input can be a large drive.
struct SparseDrive<'a> {
    bytes: &'a [u8],
    start: u64,
    size: u64,
    position: u64,
    total_read: usize,
}

impl Read for SparseDrive<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.total_read += buffer.len();
        assert!(self.total_read <= MOST_READ, "read too much");
        assert!(self.position + buffer.len() as u64 <= self.size, "read past the end");

        buffer.fill(0);

        let leading_zeros = self.start.saturating_sub(self.position) as usize;
        let skipped_bytes = self.position.saturating_sub(self.start) as usize;
        let target = buffer.get_mut(leading_zeros..).unwrap_or_default();
        let source = self.bytes.get(skipped_bytes..).unwrap_or_default();
        let length = source.len().min(target.len());
        target[..length].copy_from_slice(&source[..length]);

        self.position += buffer.len() as u64;
        Ok(buffer.len())
    }
}

impl Seek for SparseDrive<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.size.strict_add_signed(offset),
            SeekFrom::Current(offset) => self.position.strict_add_signed(offset),
        };
        Ok(self.position)
    }
}
