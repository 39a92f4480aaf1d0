//! The note on a disk that says novanode has begun to make a stripe or a LUKS container on it.
//!
//! It is written only on a disk that was proved to hold nothing, and lets a later run finish what a cut has left.

use crate::storage::block::VolumeId;
use crate::storage::block::device::{Claim, Device};
use crate::storage::fs::marker::{self, BLOCK};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;

const MAGIC: &[u8] = b"novanode unfinished layer, version 1\n";
const SECTOR: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub volume: VolumeId,
    /// How many disks the layer is made of.
    pub members: usize,
}

/// Where a note is. Each layer has it where its own tool does not write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The first sector of a stripe's member. It stays there until the filesystem above is finished.
    Head,
    /// The last MiB, while a LUKS header is written. That header then has a mark of its own.
    Tail,
}

impl Place {
    fn offset(self, length: u64) -> u64 {
        match self {
            Self::Head => 0,
            Self::Tail => marker::offset(length),
        }
    }
}

impl Note {
    /// The note on a device of this length, for whichever volume.
    pub fn read(device: &File, length: u64, place: Place) -> io::Result<Option<Self>> {
        marker::read_block(device, place.offset(length), MAGIC)
    }

    /// Writes it, and only then clears the rest of the first block, which ends the signature of Nova's filesystem.
    pub fn write(&self, device: &Device, place: Place) -> Result<()> {
        let block = marker::block(MAGIC, self)?;

        let writes: [(u64, &[u8]); 2] = match place {
            Place::Head => [(0, &block[..SECTOR]), (0, &block)],
            Place::Tail => [(place.offset(device.length), &block), (0, &[0; BLOCK])],
        };
        device.write_blocks(Claim::Exclusive, &writes)
    }

    /// Erases a note. A stripe's members are claimed by their array, which does not use their first sector.
    pub fn erase(device: &Device, place: Place) -> Result<()> {
        let claim = if place == Place::Head { Claim::Shared } else { Claim::Exclusive };

        device.write_blocks(claim, &[(place.offset(device.length), &[0; SECTOR])])
    }
}
