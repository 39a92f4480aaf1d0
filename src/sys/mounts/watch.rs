//! Keeps the node's mount table for as long as the kernel says that it has not changed.
//!
//! The kernel writes the whole table out for each read, which takes a millisecond on a node with many pods.

use super::{Mounts, TABLE, TABLE_LIMIT};
use crate::sys::{read_at_most, unless_missing};
use anyhow::Result;
use fs_err::File;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The kernel announces each mount, unmount and remount, but not a filesystem that an error has made read-only.
const LONGEST_KEPT: Duration = Duration::from_millis(100);

static LAST: Mutex<Option<Reading>> = Mutex::new(None);

struct Reading {
    mounts: Mounts,
    table: Vec<u8>,
    /// It stays open, since the kernel tells through it of any change after its opening.
    file: File,
    ended: Instant,
}

/// The table as it is now.
pub fn current() -> Result<Mounts> {
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    // Taken out, since the kernel tells of a change only once, and the read below may fail.
    let reading = match last.take() {
        Some(reading) if reading.is_current() => reading,
        earlier => {
            let Some(file) = unless_missing(File::open(TABLE))? else { return Ok(Mounts::default()) };
            let table = read_at_most(&file, TABLE_LIMIT, TABLE)?;
            let mounts = match earlier {
                Some(earlier) => earlier.mounts.parse_later(&earlier.table, &table),
                None => Mounts::parse(&table),
            };
            Reading { mounts, table, file, ended: Instant::now() }
        }
    };

    Ok(last.insert(reading).mounts.clone())
}

impl Reading {
    fn is_current(&self) -> bool {
        let changes = poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO);

        changes == Ok(0) && self.ended.elapsed() < LONGEST_KEPT
    }
}
