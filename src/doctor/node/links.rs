//! The links under /dev/disk whose names promise a volume, and where they really lead.

use crate::storage::block::VolumeId;
use crate::storage::select::VolumeResolver;
use crate::storage::select::links::{DIR, volume_behind, without_partition};
use crate::sys::Host;
use crate::uuid::Uuid;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The links that udev's stock rules make, and that Cinder CSI looks for.
pub const BY_ID: &str = "/dev/disk/by-id";
/// novanode's links by volume ID.
pub const BY_VOLUME: &str = "/dev/disk/openstack/by-volume";
/// novanode's links by tag.
const BY_TAG: &str = "/dev/disk/openstack/by-tag";
/// How udev's stock rules start the name of a QEMU disk, before its serial.
const SERIAL_PREFIXES: [&str; 5] =
    ["virtio-", "scsi-0QEMU_QEMU_HARDDISK_", "scsi-SQEMU_QEMU_HARDDISK_", "ata-QEMU_HARDDISK_", "nvme-QEMU_NVMe_Ctrl_"];

/// A link that is named after a volume.
pub struct Link {
    pub path: PathBuf,
    /// The device node that it leads to.
    pub target: PathBuf,
    /// Whether there is no such device node.
    pub is_dangling: bool,
    /// The volume that its name promises.
    pub claim: VolumeId,
}

/// Reads the links in all three directories. One whose name promises no volume is left out.
pub fn read_all(host: &Host, resolver: &VolumeResolver) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for dir in [BY_ID, BY_VOLUME, BY_TAG] {
        for name in host.list(dir)? {
            let Some(claim) = promised_volume(resolver, dir, &name) else {
                continue;
            };

            let path = Path::new(dir).join(name);
            links.push(Link { target: host.resolve(&path), is_dangling: !host.exists(&path), path, claim });
        }
    }
    Ok(links)
}

/// The volume that the link `name` in `dir` promises, for the whole disk or for a partition of it.
fn promised_volume(resolver: &VolumeResolver, dir: &str, name: &str) -> Option<VolumeId> {
    let of_whole_disk = without_partition(name).unwrap_or(name);
    match Path::new(dir).strip_prefix(DIR) {
        Ok(own_subdir) => volume_behind(&resolver.tags, &format!("{}/{of_whole_disk}", own_subdir.display())),
        Err(_) => volume_in_stock_name(of_whole_disk),
    }
}

/// The volume in a name that udev's stock rules made, from a serial or from a WWN.
fn volume_in_stock_name(name: &str) -> Option<VolumeId> {
    for prefix in SERIAL_PREFIXES {
        if let Some(serial) = name.strip_prefix(prefix) {
            return VolumeId::from_serial(serial);
        }
    }

    let wwn = name.strip_prefix("wwn-0x")?;
    Uuid::from_hex(wwn).map(VolumeId::from)
}
