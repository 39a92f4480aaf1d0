//! A volume's device, open and proved to be that volume.
//!
//! While it is open the kernel cannot give its number to another disk, so what is proved here stays true.

use super::{Block, Serial};
use crate::duration::Wait;
use crate::progress::Progress;
use crate::reason::blocked;
use crate::storage::layer::Stack;
use crate::sys::{Host, command};
use anyhow::{Context, Result};
use nix::libc;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

/// udev holds its lock for one event, which it ends after three minutes.
const LOCK_WAIT: Wait = Wait::seconds(200);
/// A claim can outlast its owner by a moment, and udev makes one to read a partition table again.
const CLAIM_WAIT: Wait = Wait::seconds(1);

/// The top of a volume's stack, held open.
pub struct Device {
    pub block: Block,
    /// `major:minor`
    pub number: String,
    pub length: u64,
    /// Read-only, since closing a writable descriptor makes udev run its rules again.
    pub file: File,
    whole_disk: File,
}

/// Whether a write keeps everyone else off the device.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// It fails if the device is mounted or otherwise claimed.
    Exclusive,
    Shared,
}

impl Device {
    pub fn open(host: &Host, stack: &Stack) -> Result<Self> {
        let whole_disk = open_node(host, stack.disk())?;
        let top = stack.top();
        let file = open_node(host, top)?;
        prove(host, stack, &whole_disk)?;
        prove(host, stack, &file)?;

        let length = top.size(host);
        if length == 0 {
            blocked!(DiskNotReady, "{} has no size yet", top.node().display());
        }
        Ok(Self { block: top.clone(), number: top.number(host).unwrap_or_default(), length, file, whole_disk })
    }

    pub fn node(&self) -> PathBuf {
        self.block.node()
    }

    /// Takes the lock that keeps udev, and every tool that honours it, off the disk.
    pub fn lock(&self) -> Result<()> {
        let node = self.node();
        let deadline = LOCK_WAIT.start();
        let mut progress = Progress::start(format!("waiting for {}", node.display()), LOCK_WAIT);

        loop {
            match self.whole_disk.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| format!("cannot lock {}", node.display()));
                }
                Err(TryLockError::WouldBlock) => {}
            }

            if deadline.has_passed() {
                blocked!(DiskNotReady, "another program keeps {} locked", node.display());
            }
            progress.waiting("another program has locked it");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn unlock(&self) -> Result<()> {
        Ok(self.whole_disk.unlock()?)
    }

    /// A path to this very device, whatever its name leads to by now. Children can open it too.
    pub fn pinned_path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    /// Writes each block at its offset, and has it on the disk before the next.
    pub fn write_blocks(&self, claim: Claim, blocks: &[(u64, &[u8])]) -> Result<()> {
        let node = self.node();
        let flags = if claim == Claim::Exclusive { libc::O_EXCL } else { 0 };
        let opened = OpenOptions::new().read(true).write(true).custom_flags(flags).open(self.pinned_path());
        let file = opened.with_context(|| format!("cannot open {} for writing", node.display()))?;

        write_and_close(file, blocks).with_context(|| format!("cannot write to {}", node.display()))?;

        // Another volume's tool may have inherited our claim. To keep those from starting would let one slow disk
        // stall all.
        if claim == Claim::Exclusive {
            self.await_release();
        }
        Ok(())
    }

    /// Whether the kernel or a program has claimed it, as a mount in any namespace, swap, mkfs and fsck do.
    pub fn is_claimed(&self) -> bool {
        !self.await_release()
    }

    /// Gives any claim a moment to end, and returns whether the device is then free.
    fn await_release(&self) -> bool {
        let deadline = CLAIM_WAIT.start();

        // A child that inherited our own trial claim would keep the disk busy for the write that follows.
        while command::without_spawns(|| self.refuses_a_claim()) {
            if deadline.has_passed() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        true
    }

    fn refuses_a_claim(&self) -> bool {
        let opened = OpenOptions::new().read(true).custom_flags(libc::O_EXCL).open(self.pinned_path());

        opened.is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY))
    }
}

fn write_and_close(file: File, blocks: &[(u64, &[u8])]) -> io::Result<()> {
    for (offset, block) in blocks {
        file.write_all_at(block, *offset)?;
        file.sync_all()?;
    }
    Ok(())
}

fn open_node(host: &Host, block: &Block) -> Result<File> {
    match File::open(host.path(block.node())) {
        // A disk shows in sysfs and in /dev a moment before the kernel lets it be opened.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENXIO)) => {
            blocked!(DiskNotReady, "{} is not there", block.node().display())
        }
        opened => opened.with_context(|| format!("cannot open {}", block.node().display())),
    }
}

/// Checks by number that an open device is the volume's, since its name may have passed to another disk meanwhile.
fn prove(host: &Host, stack: &Stack, opened: &File) -> Result<()> {
    let metadata = opened.metadata()?;
    // In a scratch root, image files stand in for devices.
    if !host.is_live() && !metadata.file_type().is_block_device() {
        return Ok(());
    }

    let actual = Block::with_number(host, &number(metadata.rdev()));
    let is_expected = (actual == *stack.disk() || actual == *stack.top()) && stack.is_intact(host);
    if !is_expected || Serial::read(host, stack.disk()) != stack.base.disks[0].serial {
        blocked!(DiskNotReady, "{} is no longer volume {}", stack.top().node().display(), stack.base.id);
    }
    Ok(())
}

/// A device number as `major:minor`.
pub fn number(device: u64) -> String {
    format!("{}:{}", libc::major(device), libc::minor(device))
}
