//! What lies between a volume's disks and its filesystem. Layers are opened from the disks upwards, and closed in
//! reverse.

mod array_map;
pub mod foreign;
pub mod key;
pub mod luks;
pub mod note;
pub mod partition;
pub mod stripe;
mod unfinished;

#[cfg(any(test, feature = "fuzzing"))]
pub use array_map::fuzz::arrays;
pub use unfinished::Unfinished;

use super::block::Block;
use super::select::{Base, BaseKind};
use crate::config::Volume;
use crate::sys::Host;
use anyhow::Result;

/// One step from a block device, or from several, to another that rests on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// A RAID 0 of local disks.
    Stripe,
    /// An existing partition, by its number.
    Partition(u32),
    /// A LUKS container's mapping.
    Luks,
}

impl Layer {
    /// A volume's layers, from the disks upwards.
    fn all_of(base: &Base, volume: &Volume) -> Vec<Self> {
        let mut layers = Vec::new();

        if base.kind == BaseKind::Stripe {
            layers.push(Self::Stripe);
        }
        layers.extend(volume.partition.map(Self::Partition));
        if volume.encryption.is_some() {
            layers.push(Self::Luks);
        }
        layers
    }

    /// The device that this layer makes of the one below it. None while it is still to be opened or made.
    fn find(self, host: &Host, base: &Base, below: &Block) -> Result<Option<Block>> {
        match self {
            Self::Stripe => stripe::find(host, base),
            Self::Partition(number) => partition::find(host, &base.id, below, number).map(Some),
            Self::Luks => luks::find(host, below),
        }
    }
}

/// When to close a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// It is an error if something still has it open.
    Now,
    OnceFree,
}

/// Closes an array or a mapping that novanode has opened. What it holds stays as it is.
pub fn close(host: &Host, device: &Block, when: When) -> Result<()> {
    if luks::is_ours(host, device) { luks::close(host, device, when) } else { stripe::stop(host, device) }
}

/// A volume's disks with their layers, as far as those are open.
#[derive(Clone, Debug)]
pub struct Stack {
    pub base: Base,
    /// From the disks upwards, each with the device that it makes.
    pub opened: Vec<(Layer, Block)>,
    /// The layers above those, which are still to be opened or made.
    pub pending: Vec<Layer>,
}

impl Stack {
    /// Looks for a volume's layers. It opens none.
    pub fn find(host: &Host, base: Base, volume: &Volume) -> Result<Self> {
        let layers = Layer::all_of(&base, volume);

        Self::with_layers(host, base, &layers)
    }

    pub fn with_layers(host: &Host, base: Base, layers: &[Layer]) -> Result<Self> {
        let mut stack = Self::bare(base);

        for (index, &layer) in layers.iter().enumerate() {
            let Some(device) = layer.find(host, &stack.base, stack.top())? else {
                stack.pending = layers[index..].to_vec();
                break;
            };
            stack.opened.push((layer, device));
        }
        Ok(stack)
    }

    /// The disks with no layer on them.
    pub fn bare(base: Base) -> Self {
        Self { base, opened: Vec::new(), pending: Vec::new() }
    }

    /// One of the disks alone.
    pub fn of_member(base: &Base, index: usize) -> Self {
        Self::bare(Base { disks: vec![base.disks[index].clone()], ..base.clone() })
    }

    /// The same without its highest open layer.
    pub fn below_top(&self) -> Self {
        let mut below = Self { pending: Vec::new(), ..self.clone() };

        below.opened.pop();
        below
    }

    /// Its only disk, or the first member of its stripe.
    pub fn disk(&self) -> &Block {
        self.base.first()
    }

    /// The highest device that is there. Once no layer is pending, that holds the filesystem.
    pub fn top(&self) -> &Block {
        self.opened.last().map_or(self.disk(), |(_, device)| device)
    }

    /// The layer that makes the highest device. None if that is a disk.
    pub fn top_layer(&self) -> Option<Layer> {
        self.opened.last().map(|&(layer, _)| layer)
    }

    /// The arrays and mappings among its layers, from the disks upwards. They are novanode's to close.
    pub fn own_devices(&self) -> impl DoubleEndedIterator<Item = &Block> {
        self.opened.iter().filter(|(layer, _)| !matches!(layer, Layer::Partition(_))).map(|(_, device)| device)
    }

    /// `major:minor` of the device that holds the filesystem, as the mount table has it. Empty while a layer is pending.
    pub fn number(&self, host: &Host) -> String {
        if self.pending.is_empty() { self.top().number(host).unwrap_or_default() } else { String::new() }
    }

    /// Whether each array and mapping still lies on the device below it. Their names are soon given to others.
    pub fn is_intact(&self, host: &Host) -> bool {
        let mut below = self.disk();

        for (layer, device) in &self.opened {
            if !matches!(layer, Layer::Partition(_)) && !host.exists(below.sys().join("holders").join(&device.name)) {
                return false;
            }
            below = device;
        }
        true
    }
}
