//! Files that add up to one input, such as a config and its drop-ins, and so share one limit.

use super::{FILE_LIMIT, Host};
use crate::text::size;
use anyhow::{Result, bail};
use std::path::Path;

const MOST_FILES: usize = 256;

pub struct FileSet<'a> {
    host: &'a Host,
    files: usize,
    bytes: u64,
}

impl<'a> FileSet<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, files: 0, bytes: 0 }
    }

    /// None if there is no such file.
    pub fn read(&mut self, system_path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let (content, path) = (self.host.read(&system_path)?, system_path.as_ref().display());
        self.files += 1;
        self.bytes += content.as_ref().map_or(0, Vec::len) as u64;
        if self.files > MOST_FILES {
            bail!("{path} and the files that go with it are more than {MOST_FILES} files");
        }
        if self.bytes > FILE_LIMIT {
            bail!("{path} and the files that go with it are larger than {} together", size(FILE_LIMIT));
        }
        Ok(content)
    }

    /// Empty if there is no such file.
    pub fn read_text(&mut self, system_path: impl AsRef<Path>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(system_path)?.unwrap_or_default()).into_owned())
    }
}
