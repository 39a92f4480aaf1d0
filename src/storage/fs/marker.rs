//! The note on a volume that says novanode has begun to make its filesystem and nothing has used it yet.
//!
//! It sits in the last MiB, which the filesystem is made to leave out, since mkfs may clear anything inside it.
//! It is erased before the filesystem is first put to use.

use crate::config::Filesystem;
use crate::storage::block::VolumeId;
use crate::storage::block::device::{Claim, Device};
use crate::storage::select::Base;
use crate::storage::select::local::stamp;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8] = b"novanode unfinished format, version 1\n";
pub const BLOCK: usize = 4096;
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

/// A block with a line that says what it is, and then JSON.
pub fn block(magic: &[u8], content: &impl Serialize) -> Result<Vec<u8>> {
    let mut block = [magic, &serde_json::to_vec(content)?].concat();

    block.resize(BLOCK, 0);
    Ok(block)
}

/// The content of such a block, if there is one at this offset.
pub fn read_block<T: DeserializeOwned>(device: &File, offset: u64, magic: &[u8]) -> io::Result<Option<T>> {
    let mut block = [0; BLOCK];
    device.read_exact_at(&mut block, offset)?;

    let text = block.strip_prefix(magic).and_then(|rest| rest.split(|&byte| byte == 0).next());
    Ok(text.and_then(|text| serde_json::from_slice(text).ok()))
}

impl Marker {
    /// The marker for a new format. `earlier` is that of an interrupted one, whose UUID may already be on the disk.
    pub fn for_format(base: &Base, filesystem: Filesystem, earlier: Option<&Self>) -> Result<Self> {
        let uuid = match earlier {
            Some(marker) => marker.uuid,
            None => stamp::new_uuid(base)?,
        };

        Ok(Self { volume: base.id.clone(), filesystem, uuid })
    }

    /// The marker on a device, if it has one for this volume.
    pub fn read(device: &Device, volume: &VolumeId) -> io::Result<Option<Self>> {
        Ok(Self::read_any(&device.file, device.length)?.filter(|marker| marker.volume.matches(volume)))
    }

    /// The marker on a device of this length, for whichever volume.
    pub fn read_any(device: &File, length: u64) -> io::Result<Option<Self>> {
        read_block(device, offset(length), MAGIC)
    }

    /// Writes it, and clears the first block, so that anything found there later is either mkfs's or not ours.
    pub fn write(&self, device: &Device) -> Result<()> {
        let block = block(MAGIC, self)?;

        device.write_blocks(Claim::Exclusive, &[(offset(device.length), &block), (0, &[0; BLOCK])])
    }

    /// Takes the superblock from a filesystem that is not to be used, and leaves the marker.
    pub fn clear_first_block(device: &Device) -> Result<()> {
        device.write_blocks(Claim::Exclusive, &[(0, &[0; BLOCK])])
    }

    pub fn erase(device: &Device) -> Result<()> {
        device.write_blocks(Claim::Exclusive, &[(offset(device.length), &[0; BLOCK])])
    }

    /// Erases a marker that lies beyond the end of a mounted filesystem.
    pub fn erase_beside_a_mount(device: &Device) -> Result<()> {
        device.write_blocks(Claim::Shared, &[(offset(device.length), &[0; BLOCK])])
    }
}
