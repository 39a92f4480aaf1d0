//! Gathers everything that the decision about a disk rests on.

use crate::storage::block::device::Device;
use crate::storage::block::probe::{Content, Superblock};
use crate::storage::decide::Facts;
use crate::storage::fs::marker::Marker;
use crate::storage::history::Ledger;
use crate::storage::select::{Attached, csi};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::text::printable;
use anyhow::Result;
use std::os::unix::fs::FileExt;

pub struct Observation {
    pub(super) device: Device,
    pub facts: Facts,
}

impl Observation {
    /// With `lock`, the disk stays locked until this is dropped or unlocked.
    pub fn take(host: &Host, volume: &Attached, partition: Option<u32>, lock: bool) -> Result<Self> {
        let device = Device::open(host, volume, partition)?;
        if lock {
            device.lock()?;
        }
        let content = Content::read(&device.file, device.length);
        let kind = if let Content::Filesystem { kind, .. } = &content { kind.parse().ok() } else { None };
        let mut head = [1; 2048];
        let facts = Facts {
            superblock: kind.and_then(|kind| Superblock::read(&device.file, kind).ok()),
            marker: Marker::read(&device, &volume.id).filter(|_| partition.is_none()),
            starts_with_zeros: device.file.read_exact_at(&mut head, 0).is_ok() && head == [0; 2048],
            length: device.length,
            read_only: device.block.attribute(host, "ro").as_deref() == Some("1"),
            user: user(host, &device)?,
            csi_owner: csi_owner(host, volume),
            mounted_before: Ledger::load(host)
                .map(|ledger| ledger.has_mounted(&volume.id))
                .map_err(|error| format!("{error:#}")),
            content,
        };
        Ok(Self { device, facts })
    }

    pub fn node(&self) -> std::path::PathBuf {
        self.device.node()
    }
}

pub fn csi_owner(host: &Host, volume: &Attached) -> Option<String> {
    let records = csi::records(host);
    let record = csi::find(&records, &volume.id)?;
    Some(printable(
        &record
            .persistent_volume
            .as_ref()
            .map_or(record.dir.display().to_string(), |name| format!("PersistentVolume {name}")),
    ))
}

fn user(host: &Host, device: &Device) -> Result<Option<String>> {
    let mounts = Mounts::read(host)?;
    for block in device.block.with_partitions(host) {
        let node = block.node();
        if let Some(mount) = block.mounts(host, &mounts).next() {
            return Ok(Some(printable(&format!("{} is mounted at {}", node.display(), mount.target.display()))));
        }
        if let Some(holder) = host.list(block.sys().join("holders"))?.first() {
            return Ok(Some(format!("{} is held by {holder}", node.display())));
        }
    }
    Ok(device.is_claimed().then(|| "a program, swap or a mount in another namespace has it open exclusively".into()))
}
