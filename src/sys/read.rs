//! Reads within a limit, whatever kind of file a path turns out to be.

use crate::text::size;
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// Turns the error for a path that does not exist into None. A path that leads through a plain file counts as one.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Opens a file for reading, without waiting for a FIFO's writer or a CD-ROM's tray.
pub fn open_without_waiting(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)
}

/// Reads a whole file, and fails if it has more than `limit` bytes. A FIFO with no writer reads as empty.
pub fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_without_waiting(path)?;
    read_at_most(BlockingFifo(file), limit, &path.display().to_string())
}

/// Reads `source` to its end, and fails if it has more than `limit` bytes. `name` is what the error calls it.
pub fn read_at_most(source: impl Read, limit: u64, name: &str) -> io::Result<Vec<u8>> {
    // The one byte more tells a source that is too large from one that just fits.
    let mut bytes = Vec::with_capacity(4096);
    source.take(limit + 1).read_to_end(&mut bytes)?;

    if bytes.len() as u64 > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("{name} is larger than {}", size(limit))));
    }
    Ok(bytes)
}

/// A file that was opened without waiting, and starts to wait if it is a FIFO whose writer is slow.
///
/// That is what a shell's `<(command)` gives. Any other file that would block, such as a terminal, is an error.
struct BlockingFifo(fs::File);

impl Read for BlockingFifo {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = &mut self.0;
        match file.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock && file.metadata()?.file_type().is_fifo() => {
                log::debug!("waiting for the writer of {}", file.path().display());
                // This clears O_NONBLOCK.
                fcntl(&*file, FcntlArg::F_SETFL(OFlag::empty()))?;
                file.read(buffer)
            }
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    #[test]
    fn a_slow_writer_is_waited_for_and_a_missing_one_is_not() {
        let (reader, mut writer) = std::io::pipe().unwrap();
        let path = format!("/proc/self/fd/{}", reader.as_raw_fd());
        std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            writer.write_all(b"late").unwrap();
        });
        assert_eq!(super::read_file(path.as_ref(), 10).unwrap(), b"late");
        assert_eq!(super::read_file(path.as_ref(), 10).unwrap(), b"");
    }
}
