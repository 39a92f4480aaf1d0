//! Grows a mounted filesystem to its device.

pub mod room;
mod xfs_backups;

use crate::config::Filesystem;
use crate::step_report::StepReport;
use crate::storage::block::device::Device;
use crate::storage::block::probe::Superblock;
use crate::sys::Host;
use crate::sys::machine::Tool;
use crate::sys::mounts::Mount;
use crate::sys::write::RunMode;
use anyhow::{Context, Result};
use std::path::Path;

/// The program that grows a filesystem.
pub fn grower(filesystem: Filesystem) -> &'static str {
    match filesystem {
        Filesystem::Ext4 => "resize2fs",
        Filesystem::Xfs => "xfs_growfs",
    }
}

/// Has a filesystem fill its device.
pub fn fill(host: &Host, device: &Device, filesystem: Filesystem, mount: &Mount) -> Result<()> {
    let tool = Tool::new(grower(filesystem));
    let tool = match filesystem {
        Filesystem::Ext4 => tool.arg(device.node()),
        Filesystem::Xfs => tool.arg("-d").arg(&mount.target),
    };

    tool.run(host.machine()?)?;
    Ok(())
}

/// Rewrites the backup superblocks of an XFS that a cut grow left at the old size. None if there are none.
pub fn finish_earlier_grow(
    host: &Host,
    device: &Device,
    filesystem: Filesystem,
    mount: &Mount,
    subject: &str,
    mode: RunMode,
) -> Result<Option<StepReport>> {
    if filesystem != Filesystem::Xfs || !host.is_live() || mount.read_only {
        return Ok(None);
    }
    if !xfs_backups::are_stale(device).with_context(|| format!("cannot read the backup superblocks of {subject}"))? {
        return Ok(None);
    }

    let what = format!("the backup superblocks of {subject}, which a grow left unfinished");
    if mode.is_dry_run() {
        return Ok(Some(StepReport::changed(format!("would rewrite {what}"))));
    }
    xfs_backups::rewrite(device, &mount.target).with_context(|| format!("cannot rewrite {what}"))?;
    Ok(Some(StepReport::changed(format!("rewrote {what}"))))
}

/// The size of a mounted filesystem. XFS writes its superblock long after it has grown, so there the kernel is asked.
pub fn current_size(host: &Host, device: &Device, filesystem: Filesystem, mounted_at: &Path) -> Result<u64> {
    let superblock = Superblock::read(&device.file, filesystem)?;

    match superblock.overhead {
        Some(overhead) if host.is_live() => {
            let counts = nix::sys::statvfs::statvfs(mounted_at)?;
            Ok(superblock.size.max(counts.blocks() * counts.fragment_size() + overhead))
        }
        _ => Ok(superblock.size),
    }
}
