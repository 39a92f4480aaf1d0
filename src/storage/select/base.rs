//! The disks that a volume rests on.

use super::Attached;
use crate::storage::block::{Block, Disk, VolumeId};
use crate::text::joined;
use crate::uuid::Uuid;

/// A volume's disks, as they are attached now.
#[derive(Clone, Debug)]
pub struct Base {
    /// Cinder's ID, or the one that novanode gives a volume on local disks.
    pub id: VolumeId,
    pub kind: BaseKind,
    /// One disk, or all the members of a stripe. Never none.
    pub disks: Vec<Disk>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BaseKind {
    Cinder,
    /// One local disk.
    Local,
    /// The local disks of a RAID 0, which may be still to be made.
    Stripe,
}

impl Base {
    /// A disk that is known only by what is mounted from it, as the root disk is. Its ID is that of no volume.
    pub fn nameless(disk: Disk) -> Self {
        Self { id: Uuid::from_bytes([0; 16]).into(), kind: BaseKind::Local, disks: vec![disk] }
    }

    /// Its only disk, or the first member of its stripe.
    pub fn first(&self) -> &Block {
        &self.disks[0].block
    }

    pub fn is_local(&self) -> bool {
        self.kind != BaseKind::Cinder
    }

    /// Its disks as messages name them.
    pub fn nodes(&self) -> String {
        joined(self.disks.iter().map(|disk| disk.block.node().display().to_string()), ", ")
    }
}

impl From<Attached> for Base {
    fn from(Attached { disk, id }: Attached) -> Self {
        Self { id, kind: BaseKind::Cinder, disks: vec![disk] }
    }
}
