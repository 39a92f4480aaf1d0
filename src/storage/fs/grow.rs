//! Grows a mounted filesystem to its device.

pub mod room;
mod xfs_backups;

use crate::config::Filesystem;
use crate::exit::stop;
use crate::reason::blocked;
use crate::step_report::StepReport;
use crate::storage::block::Block;
use crate::storage::block::device::Device;
use crate::storage::block::probe::Superblock;
use crate::storage::layer::Stack;
use crate::storage::select::csi::CsiUse;
use crate::sys::Host;
use crate::sys::machine::Tool;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::write::RunMode;
use crate::text::{printable, size};
use anyhow::{Context, Result};
use room::Room;
use std::path::Path;

/// Has the kernel read a disk's size again, since some controllers do not announce an extend. A new size is a disk
/// event, on which a declared volume grows, so a dry run must not call this.
pub fn rescan(host: &Host, disk: &Block) -> Result<()> {
    for name in ["device/rescan", "device/rescan_controller"] {
        let file = host.path(disk.sys().join(name));
        if host.can_act() && file.exists() {
            fs_err::write(file, "1")?;
        }
    }
    Ok(())
}

pub fn grow(host: &Host, name: &str, stack: &Stack, mode: RunMode) -> Result<StepReport> {
    let device = Device::open(host, stack)?;
    let subject = format!("volume {name} ({})", device.node().display());
    if let CsiUse::Staged(owner) = CsiUse::of(host, &stack.volume.id) {
        blocked!(
            StagedByCsi,
            "refusing to grow {subject}: CSI has staged it ({owner})\nresize its PersistentVolumeClaim instead"
        );
    }

    let Some(mount) = best_mount(host, &device)? else {
        stop!(NotYet, "{subject} is not mounted, and is grown only while it is")
    };
    let Ok(filesystem) = mount.filesystem.parse() else {
        blocked!(
            OtherFilesystem,
            "refusing to grow {subject}: it holds {}, not ext4 or xfs",
            printable(&mount.filesystem)
        )
    };

    let before = current_size(host, &device, filesystem, &mount.target)?;
    let sizes = |now: u64| format!("the filesystem has {} and the device {}", size(now), size(device.length));
    if !(Room { filesystem: before, device: device.length }).is_worth_growing() {
        let may_rewrite = filesystem == Filesystem::Xfs && host.is_live() && !mount.read_only;
        if may_rewrite && let Some(report) = finish_xfs_grow(&device, &mount.target, &subject, mode)? {
            return Ok(report);
        }
        return Ok(StepReport::saying(format!("{subject} has nothing to grow into: {}", sizes(before))));
    }

    if mount.read_only {
        blocked!(DiskReadOnly, "refusing to grow {subject}: it is mounted read-only");
    }
    if mode.is_dry_run() || !host.can_act() {
        let message = format!("would grow {subject}: {}", sizes(before));
        return Ok(StepReport { changed: mode.is_dry_run(), ..StepReport::saying(message) });
    }

    let tool = match filesystem {
        Filesystem::Ext4 => Tool::new("resize2fs").arg(device.node()),
        Filesystem::Xfs => Tool::new("xfs_growfs").arg("-d").arg(&mount.target),
    };
    tool.run(host.machine()?).with_context(|| format!("cannot grow {subject}"))?;

    let after = current_size(host, &device, filesystem, &mount.target)?;
    let message = format!("grew {subject} from {}: {}", size(before), sizes(after));
    Ok(StepReport { changed: after != before, ..StepReport::saying(message) })
}

/// A mount of the device that nothing covers, and a writable one if there is any.
fn best_mount(host: &Host, device: &Device) -> Result<Option<Mount>> {
    let mounts = Mounts::read(host)?;
    let visible = device.block.mounts(host, &mounts).filter(|mount| mounts.at(&mount.target) == Some(mount));

    Ok(visible.min_by_key(|mount| mount.read_only).cloned())
}

/// Rewrites the backup superblocks that a cut grow left at the old size. None if there are none.
fn finish_xfs_grow(device: &Device, mounted_at: &Path, subject: &str, mode: RunMode) -> Result<Option<StepReport>> {
    if !xfs_backups::are_stale(device).with_context(|| format!("cannot read the backup superblocks of {subject}"))? {
        return Ok(None);
    }

    let what = format!("the backup superblocks of {subject}, which a grow left unfinished");
    if mode.is_dry_run() {
        return Ok(Some(StepReport::changed(format!("would rewrite {what}"))));
    }
    xfs_backups::rewrite(device, mounted_at).with_context(|| format!("cannot rewrite {what}"))?;
    Ok(Some(StepReport::changed(format!("rewrote {what}"))))
}

/// The size of a mounted filesystem. XFS writes its superblock long after it has grown, so there the kernel is asked.
fn current_size(host: &Host, device: &Device, filesystem: Filesystem, mounted_at: &Path) -> Result<u64> {
    let superblock = Superblock::read(&device.file, filesystem)?;

    match superblock.overhead {
        Some(overhead) if host.is_live() => {
            let counts = nix::sys::statvfs::statvfs(mounted_at)?;
            Ok(superblock.size.max(counts.blocks() * counts.fragment_size() + overhead))
        }
        _ => Ok(superblock.size),
    }
}
