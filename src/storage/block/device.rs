//! A volume's device, open and proved to be that volume.
//!
//! While it is open the kernel cannot give its number to another disk, so what is proved here stays true.

use crate::duration::{Reminder, Wait};
use crate::exit::stop;
use crate::storage::block::{Block, Serial};
use crate::storage::select::Attached;
use crate::sys::Host;
use crate::sys::command;
use anyhow::{Context, Result};
use nix::libc;
use std::fs::{File, OpenOptions, TryLockError};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// udev holds its lock for one event, which it ends after three minutes.
const LOCK_WAIT: Wait = Wait::seconds(200);

pub struct Device {
    /// The disk, or the partition that is to be mounted.
    pub block: Block,
    /// `major:minor`
    pub number: String,
    pub length: u64,
    /// Read-only, since closing a writable descriptor makes udev run its rules again.
    pub file: File,
    whole_disk: File,
}

/// The disk or partition that would be mounted.
pub fn block_of(host: &Host, volume: &Attached, partition: Option<u32>) -> Result<Block> {
    let disk = &volume.disk.block;
    match disk.with_partitions(host).into_iter().find(|block| block.partition_number(host) == partition) {
        Some(block) => Ok(block),
        None => stop!(
            NotYet,
            "volume {} ({}) has no partition {}",
            volume.id,
            disk.node().display(),
            partition.unwrap_or_default()
        ),
    }
}

impl Device {
    pub fn open(host: &Host, volume: &Attached, partition: Option<u32>) -> Result<Self> {
        let block = block_of(host, volume, partition)?;
        let (whole_disk, file) = (open(host, &volume.disk.block)?, open(host, &block)?);
        // By number and not by name: the name may have passed to another disk since the serial was read.
        for opened in [&whole_disk, &file] {
            let metadata = opened.metadata()?;
            if host.is_live() || metadata.file_type().is_block_device() {
                let actual = Block::at(host.resolve(format!("/sys/dev/block/{}", number(metadata.rdev()))));
                let is_expected = [&volume.disk.block, &block].contains(&&actual);
                if !is_expected || Serial::read(host, &actual.whole_disk(host)) != volume.disk.serial {
                    stop!(NotYet, "{} is no longer volume {}", block.node().display(), volume.id);
                }
            }
        }
        let length = block.size(host);
        if length == 0 {
            stop!(NotYet, "{} has no size yet", block.node().display());
        }
        Ok(Self { number: block.number(host).unwrap_or_default(), block, length, file, whole_disk })
    }

    pub fn node(&self) -> PathBuf {
        self.block.node()
    }

    /// The lock that keeps udev, and every tool that honours it, off the disk.
    pub fn lock(&self) -> Result<()> {
        let (deadline, mut reminder) = (LOCK_WAIT.start(), Reminder::new());
        loop {
            match self.whole_disk.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| format!("cannot lock {}", self.node().display()));
                }
                Err(TryLockError::WouldBlock) if deadline.has_passed() => {
                    stop!(NotYet, "another program keeps {} locked", self.node().display())
                }
                Err(TryLockError::WouldBlock) if reminder.is_due() => {
                    log::info!("waiting for another program to unlock {}", self.node().display())
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    pub fn unlock(&self) -> Result<()> {
        Ok(self.whole_disk.unlock()?)
    }

    /// A path to this very device, whatever its name leads to by now. Children can open it too.
    pub fn pinned_path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    pub fn open_for_writing(&self, exclusively: bool) -> Result<File> {
        let flags = if exclusively { libc::O_EXCL } else { 0 };
        let opened = OpenOptions::new().read(true).write(true).custom_flags(flags).open(self.pinned_path());
        opened.with_context(|| format!("cannot open {} for writing", self.node().display()))
    }

    /// Whether the kernel or a program has claimed it, as a mount in any namespace, swap, mkfs and fsck do.
    pub fn is_claimed(&self) -> bool {
        !self.await_release()
    }

    /// Gives any claim a second to end, and says whether the device is then free.
    pub fn await_release(&self) -> bool {
        let is_busy = || {
            OpenOptions::new()
                .read(true)
                .custom_flags(libc::O_EXCL)
                .open(self.pinned_path())
                .is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY))
        };
        // A claim can outlast its owner by a moment, and udev makes one to read a partition table again.
        let deadline = Wait::seconds(1).start();
        // A child that inherited our own trial claim would keep the disk busy for the write that follows.
        while command::without_spawns(is_busy) {
            if deadline.has_passed() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        true
    }

    pub fn is_mounted_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|dir| number(dir.dev()) == self.number)
    }
}

fn open(host: &Host, block: &Block) -> Result<File> {
    match File::open(host.path(block.node())) {
        // A disk shows in sysfs and in /dev a moment before the kernel lets it be opened.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENXIO)) => {
            stop!(NotYet, "{} is not there", block.node().display())
        }
        opened => opened.with_context(|| format!("cannot open {}", block.node().display())),
    }
}

pub fn number(device: u64) -> String {
    format!("{}:{}", libc::major(device), libc::minor(device))
}
