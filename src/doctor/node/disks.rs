//! Each disk as the kernel shows it, with its mounts and sizes.

use super::or_note_gap;
use crate::sort;
use crate::storage::block::{Block, Disk, Holders, Origin, Serial, VolumeId};
use crate::storage::fs::grow::room::Room;
use crate::storage::fs::health::{self, Failure};
use crate::storage::layer::partition;
use crate::storage::select::{Attached, VolumeResolver};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::text::quoted;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The files in a disk's sysfs directory that may give its serial, depending on the bus.
const SERIAL_FILES: [&str; 4] = ["serial", "device/serial", "device/vpd_pg80", "device/vpd_pg83"];

/// A disk of this node, whether or not it is a Cinder volume.
pub struct NodeDisk {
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
    /// Its own mounts, those of its partitions, and those of its holders.
    pub mounts: Vec<Mount>,
    /// The devices that are built on it.
    pub holders: Holders,
    /// Whether it is swap space, or a partition or a holder of it is.
    pub is_swap: bool,
    /// Whether it could be a Cinder volume without showing the ID.
    pub may_be_any_volume: bool,
    /// The size of its filesystem beside that of the device. Known only for a volume that is mounted, with no holder
    /// in between.
    pub measured: Option<Measured>,
    /// The mounts of its last partition and the bytes behind that, if those are worth extending it for.
    pub room_behind: Option<(Vec<Mount>, u64)>,
    /// A mount whose filesystem has given up, and how. It is looked for on every disk that may be a volume.
    pub failed: Option<(Mount, Failure)>,
}

/// A mounted filesystem, with its size.
pub struct Measured {
    pub room: Room,
    /// The disk or the partition that it is on.
    pub device: PathBuf,
    pub mount: Mount,
}

impl NodeDisk {
    /// Whether it is this volume.
    pub fn is_volume(&self, id: &VolumeId) -> bool {
        // The serial and not the ID that it was completed to: the rest may be a typing error in the config.
        match &self.serial.id {
            Some(own) => own.matches(id),
            None => self.serial.unproven_ids().any(|own| id.matches(&own.into())),
        }
    }

    /// Whether it is mounted, held or swap space.
    pub fn is_in_use(&self) -> bool {
        !self.mounts.is_empty() || self.holders.lowest().is_some() || self.is_swap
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
) -> Result<Vec<NodeDisk>> {
    let swaps = host.read_text("/proc/swaps")?.unwrap_or_default();

    let all = &resolver.scan(host)?.disks;
    let possible_volumes = Origin::possible_volumes(all);

    let mut disks = Vec::new();
    for disk in all {
        if disk.block.name.starts_with("sr") {
            continue;
        }

        let blocks = disk.block.with_partitions(host);
        let id = resolver.ids.identify(&disk.serial);
        let holders = or_note_gap(Holders::of(host, mounts, &disk.block), gaps).unwrap_or_default();

        let own_mounts = holders.mounts_with_those_of(host, mounts, &blocks);

        let measured = match &id {
            Some(id) => measure(host, &Attached { disk: disk.clone(), id: id.clone() }, &blocks, mounts, gaps),
            None => None,
        };
        let may_be_volume = id.is_some() || disk.serial.unproven_ids().next().is_some();
        let is_swap =
            blocks.iter().chain(holders.iter().map(|holder| &holder.block)).any(|block| is_listed(block, &swaps));

        disks.push(NodeDisk {
            device: disk.block.node(),
            serial: disk.serial.clone(),
            is_serial_unreadable: is_serial_unreadable(host, disk),
            size: disk.block.size(host),
            nodes: blocks.iter().map(Block::node).collect(),
            is_swap,
            may_be_any_volume: id.is_none() && possible_volumes.iter().any(|other| other.block == disk.block),
            failed: if may_be_volume { find_failure(host, &own_mounts, mounts) } else { None },
            room_behind: room_behind(host, &disk.block, mounts),
            mounts: own_mounts,
            holders,
            measured,
            id,
        });
    }
    Ok(disks)
}

fn room_behind(host: &Host, disk: &Block, mounts: &Mounts) -> Option<(Vec<Mount>, u64)> {
    let last = partition::last(host, disk)?;

    Some((last.mounts(host, mounts).cloned().collect(), partition::room_behind(host, &last)?))
}

/// Measures the first of a volume's filesystems that has a mount which no other mount covers.
fn measure(
    host: &Host,
    volume: &Attached,
    blocks: &[Block],
    mounts: &Mounts,
    gaps: &mut Vec<String>,
) -> Option<Measured> {
    for block in blocks {
        let visible = block.mounts(host, mounts).find(|&mount| mounts.at(&mount.target) == Some(mount));
        if let Some(mount) = visible {
            let room = or_note_gap(Room::measure(host, volume, block.partition_number(host), mount), gaps)??;
            return Some(Measured { room, device: block.node(), mount: mount.clone() });
        }
    }
    None
}

/// The first of a disk's mounts whose filesystem has failed. Each filesystem is asked once, by a writable mount if it
/// has one, since only that shows that it has gone read-only by itself.
fn find_failure(host: &Host, own: &[Mount], table: &Mounts) -> Option<(Mount, Failure)> {
    let mut candidates: Vec<&Mount> = own.iter().collect();
    sort::sort_by_key(&mut candidates, |mount| mount.read_only);

    let mut asked = BTreeSet::new();
    for mount in candidates {
        if asked.contains(&mount.device) || table.at(&mount.target) != Some(mount) {
            continue;
        }
        asked.insert(&mount.device);

        if let Some(failure) = health::failure(host, mount) {
            return Some((mount.clone(), failure));
        }
    }
    None
}

/// Whether the text of /proc/swaps names a device.
fn is_listed(block: &Block, swaps: &str) -> bool {
    swaps.split_whitespace().any(|word| Path::new(word) == block.node())
}

/// Whether a disk shows no serial because reading it fails.
fn is_serial_unreadable(host: &Host, disk: &Disk) -> bool {
    disk.serial.text.is_empty() && SERIAL_FILES.iter().any(|file| host.read(disk.block.sys().join(file)).is_err())
}
