//! mkfs and fsck. Both get the open device, so that a reused name cannot redirect them.

use super::marker::{self, Marker};
use crate::config::Filesystem;
use crate::reason::blocked;
use crate::storage::block::device::Device;
use crate::sys::command::output_tail;
use crate::sys::machine::{Machine, Tool};
use anyhow::Result;

pub const CHECKER: &str = "e2fsck";

/// The program that makes a filesystem.
pub fn maker(filesystem: Filesystem) -> &'static str {
    match filesystem {
        Filesystem::Ext4 => "mkfs.ext4",
        Filesystem::Xfs => "mkfs.xfs",
    }
}

/// Writes the marker, and makes the filesystem that it announces. The marker stays in place.
pub fn make(machine: &dyn Machine, device: &Device, marker: &Marker, label: Option<&str>) -> Result<()> {
    let uuid = marker.uuid.to_string();
    let size = format!("{}k", marker::offset(device.length) / 1024);

    let mut mkfs = Tool::new(maker(marker.filesystem));
    if let Some(label) = label {
        mkfs = mkfs.args(["-L", label]);
    }
    // Neither may discard, which would take the marker with it.
    let mkfs = match marker.filesystem {
        Filesystem::Ext4 => mkfs.args(["-q", "-F", "-E", "nodiscard", "-U", &uuid]).arg(device.pinned_path()).arg(size),
        Filesystem::Xfs => mkfs
            .args(["-q", "-f", "-K", "-m", &format!("uuid={uuid}"), "-d", &format!("size={size}")])
            .arg(device.pinned_path()),
    };

    marker.write(device)?;
    mkfs.run(machine)?;
    Ok(device.file.sync_all()?)
}

/// The check that a boot makes: it replays the journal, and fixes only what is safe to fix unattended.
pub fn check_ext4(machine: &dyn Machine, device: &Device, name: &str) -> Result<()> {
    // The bits of e2fsck's exit status.
    const CORRECTED: i32 = 1 | 2;
    const LEFT_UNCORRECTED: i32 = 4;

    let output = machine.run(&Tool::new(CHECKER).arg("-p").arg(device.pinned_path()))?;
    let status = output.status.code();
    if status.is_some_and(|status| status & !CORRECTED == 0) {
        return Ok(());
    }

    let node = device.node().display().to_string();
    let said = output_tail(&output).replace(&device.pinned_path().display().to_string(), &node);
    let failure = format!("refusing to mount volume {name} ({node}): its check failed: {said}");

    // e2fsck gives a block that it could not read the same status as real damage. Only its words tell them apart.
    let had_io_error = [&output.stdout, &output.stderr]
        .iter()
        .any(|text| String::from_utf8_lossy(text).contains("Input/output error"));
    if had_io_error || status.is_none_or(|status| status & LEFT_UNCORRECTED == 0) {
        blocked!(
            DiskUnreadable,
            "{failure}\nsee the kernel's log; if it lasts, take a snapshot and run `e2fsck {node}`"
        );
    }
    blocked!(FilesystemDamaged, "{failure}\ntake a snapshot, then run `e2fsck {node}`")
}
