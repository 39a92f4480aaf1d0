//! XFS logs a grow, and only then rewrites its backup superblocks. A power cut in between leaves them with the old
//! size for good, and a later `xfs_repair` believes the majority.

use crate::config::Filesystem;
use crate::storage::block::device::Device;
use crate::storage::block::probe::Superblock;
use anyhow::{Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The kernel writes them in order, 16 at a time, so a cut leaves stale ones at the end.
const LAST_GROUPS: usize = 64;

type Label = [u8; 256];

nix::ioctl_read!(get_label, 0x94, 49, Label);
nix::ioctl_write_ptr!(set_label, 0x94, 50, Label);

/// Whether a backup still has a smaller size than the filesystem.
pub fn are_stale(device: &Device) -> Result<bool> {
    // XFS writes past the device's page cache.
    posix_fadvise(&device.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    let Superblock { size, group_size: Some(step), .. } = Superblock::read(&device.file, Filesystem::Xfs)? else {
        return Ok(false);
    };

    for group in (1..size.div_ceil(step)).rev().take(LAST_GROUPS) {
        if Superblock::read_at(&device.file, Filesystem::Xfs, group * step)?.size < size {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Has the kernel rewrite every backup. Setting the label does that, so it is set to what it is.
pub fn rewrite(device: &Device, mounted_at: &Path) -> Result<()> {
    let root = fs_err::File::open(mounted_at)?;
    ensure!(root.metadata()?.dev() == device.file.metadata()?.rdev(), "it has left {}", mounted_at.display());

    let mut label = [0; size_of::<Label>()];
    // SAFETY: the descriptor is open, and `label` has the size that both requests name.
    unsafe { get_label(root.as_raw_fd(), &mut label).and_then(|_| set_label(root.as_raw_fd(), &label)) }?;
    Ok(())
}
