//! Files that add up to one input, such as a config and its drop-ins, and so share one limit.

use super::{FILE_LIMIT, Host};
use crate::text::size;
use anyhow::{Result, bail};
use std::path::Path;

/// The most files in one set, counting those that turn out to be missing.
pub const MOST_FILES: usize = 256;

/// A reader that counts what it has read, so that many small files cannot get round the limit on one.
pub struct FileSet<'a> {
    host: &'a Host,
    files_read: usize,
    bytes_read: u64,
}

impl<'a> FileSet<'a> {
    /// Starts a set from which nothing has been read.
    pub fn new(host: &'a Host) -> Self {
        Self { host, files_read: 0, bytes_read: 0 }
    }

    /// Reads one more file, and fails if that takes the set past a limit. None if there is no such file.
    pub fn read(&mut self, system_path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let content = self.host.read(&system_path)?;
        self.files_read += 1;
        if let Some(bytes) = &content {
            self.bytes_read += bytes.len() as u64;
        }

        let path = system_path.as_ref().display();
        if self.files_read > MOST_FILES {
            bail!("{path} and the files that go with it are more than {MOST_FILES} files");
        }
        if self.bytes_read > FILE_LIMIT {
            bail!("{path} and the files that go with it are larger than {} together", size(FILE_LIMIT));
        }
        Ok(content)
    }

    /// Reads one more file as text, with anything but UTF-8 replaced. Empty if there is no such file.
    pub fn read_text(&mut self, system_path: impl AsRef<Path>) -> Result<String> {
        let bytes = self.read(system_path)?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
