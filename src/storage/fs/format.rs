//! Runs mkfs. It gets the open device, so that a reused name cannot redirect it.

use super::marker::{self, Marker};
use crate::config::Filesystem;
use crate::step_report::log_if_failed;
use crate::storage::block::device::Device;
use crate::sys::machine::{Machine, Tool};
use anyhow::Result;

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
    let made = mkfs.run(machine).and_then(|_| Ok(device.file.sync_all()?));

    // A mkfs that has lost writes may still end with a whole superblock. Clearing that has the next run format again.
    if made.is_err() {
        log_if_failed(Marker::clear_first_block(device));
    }
    made
}
