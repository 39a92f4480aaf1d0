//! Each disk with its mounts and sizes, and the links that claim to lead to a volume.

use super::or_gap;
use crate::storage::block::{Block, Disk, Serial, VolumeId};
use crate::storage::fs::grow::room::Room;
use crate::storage::select::links::{DIR, volume_behind, without_partition};
use crate::storage::select::{Attached, Names};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::uuid::Uuid;
use anyhow::Result;
use std::path::{Path, PathBuf};

pub const BY_ID: &str = "/dev/disk/by-id";
pub const BY_VOLUME: &str = "/dev/disk/openstack/by-volume";
const BY_TAG: &str = "/dev/disk/openstack/by-tag";
/// How udev's stock rules start the name of a QEMU disk, before its serial.
const SERIAL_PREFIXES: [&str; 5] =
    ["virtio-", "scsi-0QEMU_QEMU_HARDDISK_", "scsi-SQEMU_QEMU_HARDDISK_", "ata-QEMU_HARDDISK_", "nvme-QEMU_NVMe_Ctrl_"];
const SERIAL_FILES: [&str; 4] = ["serial", "device/serial", "device/vpd_pg80", "device/vpd_pg83"];

pub struct LocalDisk {
    pub device: PathBuf,
    pub serial: Serial,
    /// Asking for it failed, as opposed to giving an empty one.
    pub is_serial_unreadable: bool,
    /// None if it is not a volume.
    pub id: Option<VolumeId>,
    pub size: u64,
    /// Its own node and those of its partitions.
    pub nodes: Vec<PathBuf>,
    pub mounts: Vec<Mount>,
    /// By device-mapper, RAID or swap.
    pub is_held: bool,
    pub room: Option<Room>,
}

impl LocalDisk {
    pub fn is(&self, id: &VolumeId) -> bool {
        // The serial and not the ID that it was completed to: the rest may be a typing error in the config.
        match &self.serial.id {
            Some(own) => own.matches(id),
            None => self.serial.wwn.clone().is_some_and(|wwn| id.matches(&wwn.into())),
        }
    }

    pub fn is_in_use(&self) -> bool {
        !self.mounts.is_empty() || self.is_held
    }

    pub fn describe(&self) -> String {
        let serial = self.id.as_ref().map(|id| format!("is volume {id}")).unwrap_or_else(|| match &*self.serial.text {
            "" => "has no serial".into(),
            other => format!("has serial {}", crate::text::quoted(other)),
        });
        format!("{} {serial}", self.device.display())
    }
}

pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
    pub is_dangling: bool,
    /// The volume that its name promises.
    pub claim: VolumeId,
}

pub fn read_all(host: &Host, names: &Names, table: &Mounts, gaps: &mut Vec<String>) -> Result<Vec<LocalDisk>> {
    let swaps = host.read_text("/proc/swaps")?.unwrap_or_default();
    let is_held = |block: &Block| {
        swaps.split_whitespace().any(|word| Path::new(word) == block.node())
            || host.list(block.sys().join("holders")).is_ok_and(|holders| !holders.is_empty())
    };
    let read = |disk: Disk| {
        let (blocks, id) = (disk.block.with_partitions(host), names.ids.identify(&disk.serial));
        let visible = |block: &Block| {
            Some((block.partition_number(host), block.mounts(host, table).find(|m| table.at(&m.target) == Some(m))?))
        };
        let room = id.clone().zip(blocks.iter().find_map(visible)).and_then(|(id, (partition, mount))| {
            or_gap(Room::measure(host, &Attached { disk: disk.clone(), id }, partition, mount), gaps)?
        });
        LocalDisk {
            device: disk.block.node(),
            size: disk.block.size(host),
            nodes: blocks.iter().map(Block::node).collect(),
            mounts: blocks.iter().flat_map(|block| block.mounts(host, table)).cloned().collect(),
            is_held: blocks.iter().any(is_held),
            is_serial_unreadable: disk.serial.text.is_empty()
                && SERIAL_FILES.iter().any(|file| host.read(disk.block.sys().join(file)).is_err()),
            serial: disk.serial,
            id,
            room,
        }
    };
    Ok(Disk::all(host)?.into_iter().filter(|disk| !disk.block.name.starts_with("sr")).map(read).collect())
}

pub fn links(host: &Host, names: &Names) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for dir in [BY_ID, BY_VOLUME, BY_TAG] {
        for name in host.list(dir)? {
            let stem = without_partition(&name).unwrap_or(&name);
            let claim = match Path::new(dir).strip_prefix(DIR) {
                Ok(kind) => volume_behind(&names.tags, &format!("{}/{stem}", kind.display())),
                Err(_) => claim_of_stock_name(stem),
            };
            let path = Path::new(dir).join(name);
            let (target, is_dangling) = (host.resolve(&path), !host.exists(&path));
            links.extend(claim.map(|claim| Link { path, target, is_dangling, claim }));
        }
    }
    Ok(links)
}

fn claim_of_stock_name(name: &str) -> Option<VolumeId> {
    let serial = SERIAL_PREFIXES.iter().find_map(|prefix| VolumeId::from_serial(name.strip_prefix(prefix)?));
    serial.or_else(|| Uuid::from_hex(name.strip_prefix("wwn-0x")?).map(Into::into))
}
