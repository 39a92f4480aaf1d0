//! The note on a volume that says novanode has begun to make its filesystem and nothing has used it yet.
//!
//! It sits in the last MiB, which the filesystem is made to leave out, since mkfs may clear anything inside it.
//! It is erased before the filesystem is first put to use.

use crate::config::Filesystem;
use crate::storage::block::VolumeId;
use crate::storage::block::device::{Claim, Device};
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8] = b"novanode unfinished format, version 1\n";
const BLOCK: usize = 4096;
const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// The volume that it was written to, so that a clone made at the wrong moment is not taken for our work.
    pub volume: VolumeId,
    pub filesystem: Filesystem,
    /// The UUID that mkfs is given.
    pub uuid: Uuid,
}

/// Where the marker starts on a device of this length, and so the size of the filesystem.
pub fn offset(length: u64) -> u64 {
    (length / MIB).saturating_sub(1) * MIB
}

impl Marker {
    /// The marker for a new format. `earlier` is that of an interrupted one, whose UUID may already be on the disk.
    pub fn for_format(volume: &VolumeId, filesystem: Filesystem, earlier: Option<&Self>) -> Result<Self> {
        let uuid = match earlier {
            Some(marker) => marker.uuid,
            None => Uuid::parse(fs_err::read_to_string("/proc/sys/kernel/random/uuid")?.trim())
                .context("the kernel gave no UUID")?,
        };

        Ok(Self { volume: volume.clone(), filesystem, uuid })
    }

    /// The marker on a device, if it has one for this volume.
    pub fn read(device: &Device, volume: &VolumeId) -> io::Result<Option<Self>> {
        let mut block = [0; BLOCK];
        device.file.read_exact_at(&mut block, offset(device.length))?;

        Ok(Self::parse(&block).filter(|marker| marker.volume.matches(volume)))
    }

    fn parse(block: &[u8]) -> Option<Self> {
        let text = block.strip_prefix(MAGIC)?.split(|&byte| byte == 0).next()?;

        serde_json::from_slice(text).ok()
    }

    /// Writes it, and clears the first block, so that anything found there later is either mkfs's or not ours.
    pub fn write(&self, device: &Device) -> Result<()> {
        let mut block = [MAGIC, &serde_json::to_vec(self)?].concat();
        block.resize(BLOCK, 0);

        device.write_blocks(Claim::Exclusive, &[(offset(device.length), &block), (0, &[0; BLOCK])])
    }

    pub fn erase(device: &Device) -> Result<()> {
        device.write_blocks(Claim::Exclusive, &[(offset(device.length), &[0; BLOCK])])
    }

    /// Erases a marker that lies beyond the end of a mounted filesystem.
    pub fn erase_beside_a_mount(device: &Device) -> Result<()> {
        device.write_blocks(Claim::Shared, &[(offset(device.length), &[0; BLOCK])])
    }
}
