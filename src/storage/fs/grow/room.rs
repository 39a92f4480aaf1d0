//! How far a mounted filesystem falls short of its device. It only reads.

use super::{Device, current_size};
use crate::storage::layer::{Layer, Stack};
use crate::storage::select::Attached;
use crate::sys::Host;
use crate::sys::mounts::Mount;
use anyhow::Result;

/// A new filesystem leaves out the marker's MiB, and mkfs may drop a last group that is too small to be of use.
const SLACK: u64 = 8 << 20;

/// The sizes of a filesystem and of its device, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub filesystem: u64,
    pub device: u64,
}

impl Room {
    /// None for a filesystem that novanode cannot measure.
    pub fn measure(host: &Host, volume: &Attached, partition: Option<u32>, mount: &Mount) -> Result<Option<Self>> {
        let Ok(kind) = mount.filesystem.parse() else { return Ok(None) };
        let layers = Vec::from_iter(partition.map(Layer::Partition));
        let device = Device::open(host, &Stack::with_layers(host, volume.clone().into(), &layers)?)?;

        Ok(Some(Self { filesystem: current_size(host, &device, kind, &mount.target)?, device: device.length }))
    }

    pub fn is_worth_growing(self) -> bool {
        self.filesystem.saturating_add(SLACK) < self.device
    }
}
