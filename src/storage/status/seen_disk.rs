//! Which attachment of which disks a volume's status is about.

use crate::storage::block::{Block, Disk, VolumeId};
use crate::storage::layer::Stack;
use crate::storage::layer::foreign::ForeignStack;
use crate::storage::select::{Base, BaseKind, VolumeResolver};
use crate::sys::Host;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// One attachment of a volume's disks. The same volume is another `SeenDisk` after a detach and an attach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenDisk {
    /// Its only disk, or the first member of its stripe.
    #[serde(flatten)]
    pub first: Arrival,
    /// `major:minor` of the device that holds the filesystem.
    pub device: String,
    /// None where the first release wrote the status.
    pub id: Option<VolumeId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_members: Vec<Arrival>,
    /// The array and the mapping that novanode has opened on the disks, the lowest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Arrival>,
    /// Whether the stack on it is somebody else's, who may take that down and bring it up under another number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_local: bool,
}

/// One life of one block device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// Its directory in sysfs.
    pub sys: PathBuf,
    pub arrival: u64,
}

impl Arrival {
    fn of(host: &Host, device: &Block) -> Self {
        Self { sys: device.sys().into(), arrival: device.arrival(host).unwrap_or_default() }
    }

    pub fn block(&self) -> Block {
        Block::at(self.sys.clone())
    }

    pub fn is_still_there(&self, host: &Host) -> bool {
        self.block().arrival(host) == Some(self.arrival)
    }
}

impl SeenDisk {
    /// One plain disk, of which nothing more is known.
    pub fn plain(first: Arrival, device: String) -> Self {
        Self {
            first,
            device,
            id: None,
            other_members: Vec::new(),
            layers: Vec::new(),
            is_foreign: false,
            is_local: false,
        }
    }

    pub fn of(host: &Host, stack: &Stack) -> Self {
        Self {
            id: Some(stack.base.id.clone()),
            other_members: stack.base.disks[1..].iter().map(|disk| Arrival::of(host, &disk.block)).collect(),
            layers: stack.own_devices().map(|device| Arrival::of(host, device)).collect(),
            is_local: stack.base.is_local(),
            ..Self::plain(Arrival::of(host, stack.disk()), stack.number(host))
        }
    }

    pub fn of_foreign(host: &Host, stack: &ForeignStack) -> Self {
        let device = stack.first_mount().map(|mount| mount.device.clone()).unwrap_or_default();

        Self {
            id: Some(stack.base.id.clone()),
            is_foreign: true,
            ..Self::plain(Arrival::of(host, &stack.anchor), device)
        }
    }

    /// Its only disk, or the first member of its stripe.
    pub fn block(&self) -> Block {
        self.first.block()
    }

    /// All of its disks.
    pub fn members(&self) -> impl Iterator<Item = &Arrival> {
        [&self.first].into_iter().chain(&self.other_members)
    }

    /// The device that holds the filesystem, or the disk while there is none.
    pub fn top(&self, host: &Host) -> Block {
        if self.is_number_in_use(host) { Block::with_number(host, &self.device) } else { self.block() }
    }

    /// Its disks as a volume's base. None while a Cinder volume gives no serial.
    pub fn base(&self, host: &Host, resolver: &VolumeResolver) -> Option<Base> {
        let mut disks: Vec<Disk> = self.members().map(|member| Disk::read(host, member.block())).collect();
        if !self.is_local {
            return resolver.identify(disks.remove(0)).map(Base::from);
        }

        let kind = if disks.len() > 1 { BaseKind::Stripe } else { BaseKind::Local };
        Some(Base { id: self.id.clone()?, kind, disks })
    }

    /// A multipath device outlasts its paths, and counts as attached only while it has one.
    pub fn is_still_attached(&self, host: &Host) -> bool {
        self.members().all(|member| member.is_still_there(host)) && !self.block().has_lost_a_disk(host)
    }

    /// Whether any attached device has its number now.
    fn is_number_in_use(&self, host: &Host) -> bool {
        !self.device.is_empty() && host.exists(Block::with_number(host, &self.device).sys())
    }

    /// For a disk that is gone: whether the mounts with its number are another device's. The kernel reuses a number only
    /// once its mounts are gone. But a mapping or an array stays when the disk below it is pulled.
    pub fn has_number_passed_on(&self, host: &Host) -> bool {
        let is_top_left = self.is_foreign || self.layers.last().is_some_and(|top| top.is_still_there(host));

        !is_top_left && self.is_number_in_use(host)
    }
}
