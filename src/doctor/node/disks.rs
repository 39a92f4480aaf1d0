//! Each disk as the kernel shows it, with its mounts and sizes.

use super::or_note_gap;
use crate::storage::block::{Block, Disk, Serial, VolumeId};
use crate::storage::fs::grow::room::Room;
use crate::storage::select::{Attached, VolumeResolver};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::text::quoted;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The files in a disk's sysfs directory that may give its serial, depending on the bus.
const SERIAL_FILES: [&str; 4] = ["serial", "device/serial", "device/vpd_pg80", "device/vpd_pg83"];

/// A disk of this node, whether or not it is a Cinder volume.
pub struct LocalDisk {
    /// Its device node, such as /dev/vdb.
    pub device: PathBuf,
    pub serial: Serial,
    /// Whether asking for the serial failed, as opposed to giving an empty one.
    pub is_serial_unreadable: bool,
    /// The volume that it is, by as much of the ID as is known. None if it is not a volume.
    pub id: Option<VolumeId>,
    /// Its size in bytes.
    pub size: u64,
    /// Its own device node and those of its partitions.
    pub nodes: Vec<PathBuf>,
    /// Its own mounts and those of its partitions.
    pub mounts: Vec<Mount>,
    /// Whether device-mapper, RAID or swap uses it.
    pub is_held: bool,
    /// The size of its filesystem beside that of the device. Known only for a volume that is mounted.
    pub room: Option<Room>,
}

impl LocalDisk {
    /// Whether it is this volume.
    pub fn is_volume(&self, id: &VolumeId) -> bool {
        // The serial and not the ID that it was completed to: the rest may be a typing error in the config.
        match (&self.serial.id, &self.serial.wwn) {
            (Some(own), _) => own.matches(id),
            (None, Some(wwn)) => id.matches(&(*wwn).into()),
            (None, None) => false,
        }
    }

    /// Whether it is mounted or held.
    pub fn is_in_use(&self) -> bool {
        !self.mounts.is_empty() || self.is_held
    }

    /// A clause that says which disk it is, such as "/dev/vdb has no serial".
    pub fn describe(&self) -> String {
        let device = self.device.display();
        match &self.id {
            Some(id) => format!("{device} is volume {id}"),
            None if self.serial.text.is_empty() => format!("{device} has no serial"),
            None => format!("{device} has serial {}", quoted(&self.serial.text)),
        }
    }
}

/// Reads every disk but the CD-ROM drives.
pub fn read_all(
    host: &Host,
    resolver: &VolumeResolver,
    mounts: &Mounts,
    gaps: &mut Vec<String>,
) -> Result<Vec<LocalDisk>> {
    let swaps = host.read_text("/proc/swaps")?.unwrap_or_default();

    let mut disks = Vec::new();
    for disk in Disk::all(host)? {
        if disk.block.name.starts_with("sr") {
            continue;
        }

        let blocks = disk.block.with_partitions(host);
        let id = resolver.ids.identify(&disk.serial);
        let room = match &id {
            Some(id) => measure_room(host, &Attached { disk: disk.clone(), id: id.clone() }, &blocks, mounts, gaps),
            None => None,
        };

        disks.push(LocalDisk {
            device: disk.block.node(),
            size: disk.block.size(host),
            nodes: blocks.iter().map(Block::node).collect(),
            mounts: blocks.iter().flat_map(|block| block.mounts(host, mounts)).cloned().collect(),
            is_held: blocks.iter().any(|block| is_held(host, block, &swaps)),
            is_serial_unreadable: is_serial_unreadable(host, &disk),
            serial: disk.serial,
            id,
            room,
        });
    }
    Ok(disks)
}

/// Measures the first of a volume's filesystems that has a mount which no other mount covers.
fn measure_room(
    host: &Host,
    volume: &Attached,
    blocks: &[Block],
    mounts: &Mounts,
    gaps: &mut Vec<String>,
) -> Option<Room> {
    for block in blocks {
        let visible = block.mounts(host, mounts).find(|&mount| mounts.at(&mount.target) == Some(mount));
        if let Some(mount) = visible {
            let measured = Room::measure(host, volume, block.partition_number(host), mount);
            return or_note_gap(measured, gaps).flatten();
        }
    }
    None
}

/// Whether a disk or partition is swap space, or has another device built on it. `swaps` is the text of /proc/swaps.
fn is_held(host: &Host, block: &Block, swaps: &str) -> bool {
    let is_swap = swaps.split_whitespace().any(|word| Path::new(word) == block.node());
    is_swap || host.list(block.sys().join("holders")).is_ok_and(|holders| !holders.is_empty())
}

/// Whether a disk shows no serial because reading it fails.
fn is_serial_unreadable(host: &Host, disk: &Disk) -> bool {
    disk.serial.text.is_empty() && SERIAL_FILES.iter().any(|file| host.read(disk.block.sys().join(file)).is_err())
}
