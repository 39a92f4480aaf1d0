//! mkfs and fsck.

use crate::config::Filesystem;
use crate::exit::stop;
use crate::storage::block::VolumeId;
use crate::storage::block::device::Device;
use crate::storage::fs::marker::{self, Marker};
use crate::sys::command;
use crate::uuid::Uuid;
use anyhow::{Context, Result};

pub const CHECKER: &str = "e2fsck";

pub fn maker(filesystem: Filesystem) -> &'static str {
    if filesystem == Filesystem::Xfs { "mkfs.xfs" } else { "mkfs.ext4" }
}

/// Leaves the marker in place. `earlier` is that of an interrupted run, whose UUID may already be on the disk.
pub fn make(
    device: &Device,
    volume: &VolumeId,
    filesystem: Filesystem,
    label: Option<&str>,
    earlier: Option<&Marker>,
) -> Result<()> {
    let uuid = match earlier {
        Some(marker) => marker.uuid.clone(),
        None => Uuid::parse(fs_err::read_to_string("/proc/sys/kernel/random/uuid")?.trim())
            .context("the kernel gave no UUID")?,
    };
    let kibibytes = marker::offset(device.length) / 1024;
    let mut mkfs = command::new(maker(filesystem))?;
    mkfs.args(label.into_iter().flat_map(|label| ["-L", label]));
    // A discard would take the marker with it.
    match filesystem {
        Filesystem::Ext4 => mkfs
            .args(["-q", "-F", "-E", "nodiscard", "-U", uuid.as_str()])
            .arg(device.pinned_path())
            .arg(format!("{kibibytes}k")),
        Filesystem::Xfs => mkfs
            .args(["-q", "-f", "-K", "-m", &format!("uuid={uuid}"), "-d", &format!("size={kibibytes}k")])
            .arg(device.pinned_path()),
    };
    Marker { volume: volume.clone(), filesystem, uuid }.write(device)?;
    command::run(&mut mkfs)?;
    Ok(device.file.sync_all()?)
}

/// The check that a boot makes: replay the journal, and fix only what is safe to fix unattended.
pub fn check_ext4(device: &Device, name: &str) -> Result<()> {
    const CORRECTED: i32 = 1 | 2;
    let output = command::output(command::new(CHECKER)?.arg("-p").arg(device.pinned_path()))?;
    if output.status.code().is_none_or(|status| status & !CORRECTED != 0) {
        let node = device.node().display().to_string();
        let said = command::last_words(&output).replace(&device.pinned_path().display().to_string(), &node);
        stop!(
            Refused,
            "refusing to mount volume {name} ({node}): its check failed: {said}\ntake a snapshot, then run `e2fsck {node}`"
        );
    }
    Ok(())
}
