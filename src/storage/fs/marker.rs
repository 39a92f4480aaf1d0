//! The note on a volume that says novanode has begun to make its filesystem and nothing has used it yet.
//!
//! It sits in the last MiB, which the filesystem is made to leave out, since mkfs may clear anything inside it.
//! It is erased before the filesystem is first put to use.

use crate::config::Filesystem;
use crate::storage::block::VolumeId;
use crate::storage::block::device::Device;
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::FileExt;

const MAGIC: &[u8] = b"novanode unfinished format, version 1\n";
const BLOCK: usize = 4096;
const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// So that a clone made at the wrong moment is not taken for our work.
    pub volume: VolumeId,
    pub filesystem: Filesystem,
    pub uuid: Uuid,
}

/// Where the marker starts, and so the size of the filesystem.
pub fn offset(length: u64) -> u64 {
    (length / MIB).saturating_sub(1) * MIB
}

impl Marker {
    pub fn read(device: &Device, volume: &VolumeId) -> Option<Self> {
        let mut block = [0; BLOCK];
        device.file.read_exact_at(&mut block, offset(device.length)).ok()?;
        let text = block.strip_prefix(MAGIC)?.split(|&byte| byte == 0).next()?;
        serde_json::from_slice::<Self>(text).ok().filter(|marker| marker.volume.matches(volume))
    }

    /// Also clears the first block, so that anything found there later is either mkfs's or not ours.
    pub fn write(&self, device: &Device) -> Result<()> {
        let mut block = [MAGIC, &serde_json::to_vec(self)?].concat();
        block.resize(BLOCK, 0);
        put(device, true, &[(offset(device.length), &block), (0, &[0; BLOCK])])
    }

    pub fn erase(device: &Device) -> Result<()> {
        put(device, true, &[(offset(device.length), &[0; BLOCK])])
    }

    /// Only for a marker that lies beyond the end of the mounted filesystem.
    pub fn erase_beside_a_mount(device: &Device) -> Result<()> {
        put(device, false, &[(offset(device.length), &[0; BLOCK])])
    }
}

fn put(device: &Device, exclusively: bool, blocks: &[(u64, &[u8])]) -> Result<()> {
    let file = device.open_for_writing(exclusively)?;
    let written = blocks.iter().try_for_each(|(at, block)| file.write_all_at(block, *at));
    written.and_then(|()| file.sync_all()).with_context(|| format!("cannot write to {}", device.node().display()))?;
    drop(file);
    // Another volume's tool may have inherited our claim. Keeping those from starting would let one slow disk stall all.
    if exclusively {
        device.await_release();
    }
    Ok(())
}
