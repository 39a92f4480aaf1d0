//! Grows a mounted filesystem to its device.

pub mod room;
mod xfs_backups;

use crate::config::Filesystem;
use crate::done::Done;
use crate::exit::stop;
use crate::storage::block::device::Device;
use crate::storage::block::probe::Superblock;
use crate::storage::observe::csi_owner;
use crate::storage::select::Attached;
use crate::sys::Host;
use crate::sys::command;
use crate::sys::mounts::Mounts;
use crate::text::{printable, size};
use anyhow::{Context, Result};
use room::Room;
use std::path::Path;

/// Some controllers do not announce an extend.
pub fn rescan(host: &Host, volume: &Attached) -> Result<()> {
    for file in ["device/rescan", "device/rescan_controller"].map(|name| volume.disk.block.sys().join(name)) {
        if host.is_live() && file.exists() {
            fs_err::write(file, "1")?;
        }
    }
    Ok(())
}

pub fn grow(host: &Host, name: &str, volume: &Attached, partition: Option<u32>, dry_run: bool) -> Result<Done> {
    let device = Device::open(host, volume, partition)?;
    let subject = format!("volume {name} ({})", device.node().display());
    if let Some(owner) = csi_owner(host, volume) {
        stop!(
            Refused,
            "refusing to grow {subject}: CSI has staged it ({owner})\nresize its PersistentVolumeClaim instead"
        );
    }
    let mounts = Mounts::read(host)?;
    let visible = device.block.mounts(host, &mounts).filter(|mount| mounts.at(&mount.target) == Some(mount));
    let Some(mount) = visible.min_by_key(|mount| mount.read_only) else {
        stop!(NotYet, "{subject} is not mounted, and is grown only while it is")
    };
    let Ok(filesystem) = mount.filesystem.parse() else {
        stop!(Refused, "refusing to grow {subject}: it holds {}, not ext4 or xfs", printable(&mount.filesystem))
    };
    let before = current_size(host, &device, filesystem, &mount.target)?;
    let sizes = |now: u64| format!("the filesystem has {} and the device {}", size(now), size(device.length));
    if !(Room { filesystem: before, device: device.length }).is_worth_growing() {
        let may_rewrite = filesystem == Filesystem::Xfs && host.is_live() && !mount.read_only;
        let unreadable = || format!("cannot read the backup superblocks of {subject}");
        if may_rewrite && xfs_backups::are_stale(&device).with_context(unreadable)? {
            let what = format!("the backup superblocks of {subject}, which a grow left unfinished");
            if !dry_run {
                xfs_backups::rewrite(&device, &mount.target).with_context(|| format!("cannot rewrite {what}"))?;
            }
            let verb = if dry_run { "would rewrite" } else { "rewrote" };
            return Ok(Done { changed: true, message: format!("{verb} {what}"), ..Done::default() });
        }
        return Ok(Done::saying(format!("{subject} has nothing to grow into: {}", sizes(before))));
    }
    if mount.read_only {
        stop!(Refused, "refusing to grow {subject}: it is mounted read-only");
    }
    if dry_run || !host.is_live() {
        return Ok(Done {
            changed: dry_run,
            message: format!("would grow {subject}: {}", sizes(before)),
            ..Done::default()
        });
    }
    let grown = match filesystem {
        Filesystem::Ext4 => command::new("resize2fs").and_then(|mut tool| command::run(tool.arg(device.node()))),
        Filesystem::Xfs => {
            command::new("xfs_growfs").and_then(|mut tool| command::run(tool.arg("-d").arg(&mount.target)))
        }
    };
    grown.with_context(|| format!("cannot grow {subject}"))?;
    let after = current_size(host, &device, filesystem, &mount.target)?;
    Ok(Done {
        changed: after != before,
        message: format!("grew {subject} from {}: {}", size(before), sizes(after)),
        ..Done::default()
    })
}

/// XFS writes its superblock long after it has grown, so there the kernel is asked.
fn current_size(host: &Host, device: &Device, filesystem: Filesystem, mounted_at: &Path) -> Result<u64> {
    let superblock = Superblock::read(&device.file, filesystem)?;
    let Some(overhead) = superblock.overhead.filter(|_| host.is_live()) else { return Ok(superblock.size) };
    let counts = nix::sys::statvfs::statvfs(mounted_at)?;
    Ok(superblock.size.max(counts.blocks() * counts.fragment_size() + overhead))
}
