//! What lies between a volume's disk and its filesystem.

mod partition;

use super::block::Block;
use super::select::Attached;
use crate::config::Volume;
use crate::sys::Host;
use anyhow::Result;

/// One step from a block device to another that rests on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// An existing partition, by its number.
    Partition(u32),
}

impl Layer {
    /// A volume's layers, from the disk upwards.
    pub fn all_of(volume: &Volume) -> Vec<Self> {
        volume.partition.map(Self::Partition).into_iter().collect()
    }

    /// Why no filesystem may be made on top of it, if that is so.
    pub fn forbids_format(self) -> Option<&'static str> {
        match self {
            Self::Partition(_) => Some("a partition is never formatted; make its filesystem yourself"),
        }
    }

    /// The device that this layer makes of the one below it.
    fn open(self, host: &Host, volume: &Attached, below: &Block) -> Result<Block> {
        match self {
            Self::Partition(number) => partition::find(host, &volume.id, below, number),
        }
    }
}

/// A volume's disk with its layers opened.
#[derive(Clone, Debug)]
pub struct Stack {
    pub volume: Attached,
    /// The device that holds the filesystem. Without layers it is the disk.
    pub top: Block,
}

impl Stack {
    pub fn open(host: &Host, volume: &Attached, layers: &[Layer]) -> Result<Self> {
        let mut top = volume.disk.block.clone();
        for layer in layers {
            top = layer.open(host, volume, &top)?;
        }

        Ok(Self { volume: volume.clone(), top })
    }

    /// The disk with no layer on it.
    pub fn bare(volume: &Attached) -> Self {
        Self { volume: volume.clone(), top: volume.disk.block.clone() }
    }

    pub fn disk(&self) -> &Block {
        &self.volume.disk.block
    }

    /// `major:minor` of the top device, as the mount table has it.
    pub fn number(&self, host: &Host) -> String {
        self.top.number(host).unwrap_or_default()
    }
}
