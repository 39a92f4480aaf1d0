//! Reads within a limit, whatever kind of file a path turns out to be.

use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use nix::fcntl::{FcntlArg, OFlag};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// Opens for reading without waiting for a FIFO's writer or a CD-ROM's tray.
pub fn open_without_waiting(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)
}

pub fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_at_most(Patient(open_without_waiting(path)?), limit, &path.display().to_string())
}

/// Waits for a pipe that has a writer, as `<(command)` does.
struct Patient(fs::File);

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && self.0.metadata()?.file_type().is_fifo() => {
                nix::fcntl::fcntl(&self.0, FcntlArg::F_SETFL(OFlag::empty()))?;
                self.0.read(buffer)
            }
            result => result,
        }
    }
}

pub fn read_at_most(source: impl Read, limit: u64, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("{name} is larger than {}", crate::text::size(limit)),
        ));
    }
    Ok(bytes)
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
