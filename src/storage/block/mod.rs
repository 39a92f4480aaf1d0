//! Block devices: what sysfs shows of them, the open `device`, and the `probe` of what one holds.

pub mod device;
pub mod events;
mod holders;
mod id;
mod known;
mod origin;
pub mod probe;
mod scan;
mod serial;

pub use holders::{HolderKind, HolderRow, Holders};
pub use id::VolumeId;
#[cfg(any(test, feature = "fuzzing"))]
pub use known::fuzz::known_ids;
pub use known::{Claim, KnownIds, Witness};
pub use origin::Origin;
pub use scan::{Scan, SharedScan};
#[cfg(any(test, feature = "fuzzing"))]
pub use serial::fuzz;
pub use serial::{Bus, Serial};

use crate::identity::is_pci_address;
use crate::sort;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use anyhow::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const CLASS_DIR: &str = "/sys/class/block";
/// Kernel names of what a hypervisor or a controller presents. Loop, dm, md and the like hold what someone put there.
const HARDWARE: [&str; 7] = ["sr", "vd", "sd", "hd", "xvd", "nvme", "mmcblk"];

/// A disk or a partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub name: String,
    sys: PathBuf,
}

impl Block {
    /// The device with this directory in sysfs, which has no symlink in it.
    pub fn at(sys: PathBuf) -> Self {
        Self { name: sys.file_name().unwrap_or_default().to_string_lossy().into_owned(), sys }
    }

    /// The device with this kernel name, such as `dm-0`.
    pub fn named(host: &Host, name: &str) -> Self {
        Self::at(host.resolve(Path::new(CLASS_DIR).join(name)))
    }

    /// The device with this `major:minor`.
    pub fn with_number(host: &Host, number: &str) -> Self {
        Self::at(host.resolve(format!("/sys/dev/block/{number}")))
    }

    /// Whole disks and CD-ROMs, in the kernel's order.
    pub fn disks(host: &Host) -> Result<Vec<Self>> {
        let mut names = host.list(CLASS_DIR)?;
        names.extend(host.list("/sys/block")?);
        names.retain(|name| HARDWARE.iter().any(|kind| name.starts_with(kind)));
        sort::sort_by(&mut names, |one, two| kernels_order(one).cmp(&kernels_order(two)));
        names.dedup();

        let mut disks = Vec::new();
        for name in names {
            let dirs = [CLASS_DIR, "/sys/block"].map(|dir| Path::new(dir).join(&name));
            let Some(dir) = dirs.into_iter().find(|dir| host.exists(dir)) else { continue };
            let block = Self::at(host.resolve(dir));

            // Each path of a multipath NVMe namespace is a hidden disk with no node.
            if block.partition_number(host).is_none() && block.attribute(host, "hidden").as_deref() != Some("1") {
                disks.push(block);
            }
        }
        Ok(disks)
    }

    /// Its node in /dev.
    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(&self.name)
    }

    /// The node that people know it by, which for a mapping is in /dev/mapper.
    pub fn known_node(&self, host: &Host) -> PathBuf {
        match self.attribute(host, "dm/name").filter(|name| !name.is_empty()) {
            Some(name) => Path::new("/dev/mapper").join(name),
            None => self.node(),
        }
    }

    /// Its directory in sysfs.
    pub fn sys(&self) -> &Path {
        &self.sys
    }

    pub fn attribute(&self, host: &Host, name: &str) -> Option<String> {
        host.attribute(self.sys.join(name))
    }

    /// `major:minor`
    pub fn number(&self, host: &Host) -> Option<String> {
        self.attribute(host, "dev")
    }

    /// Its size in bytes. sysfs counts in 512s whatever the sector size.
    pub fn size(&self, host: &Host) -> u64 {
        self.attribute(host, "size").and_then(|sectors| sectors.parse::<u64>().ok()).unwrap_or(0).saturating_mul(512)
    }

    /// A number that differs each time a disk is attached, even under the same name, since sysfs does not reuse inode
    /// numbers. None once the disk is gone.
    pub fn arrival(&self, host: &Host) -> Option<u64> {
        host.path(&self.sys).metadata().ok().map(|dir| dir.ino())
    }

    /// Whether SCSI has lost touch with the disk. It then stays in sysfs, and fails every request.
    pub fn is_offline(&self, host: &Host) -> bool {
        self.attribute(host, "device/state").is_some_and(|state| state.ends_with("offline"))
    }

    /// The PCI address of a virtio-blk disk, as Nova writes it. On other buses that would be the controller's.
    pub fn pci_address(&self) -> Option<&str> {
        if !self.name.starts_with("vd") {
            return None;
        }

        self.sys.iter().rev().filter_map(|part| part.to_str()).find(|part| is_pci_address(part))
    }

    /// Whether a disk has been pulled from under this mapping or array, however far down. sysfs then keeps a dead link
    /// to it. A multipath device has lost its disk only with its last path.
    pub fn has_lost_a_disk(&self, host: &Host) -> bool {
        let below = host.list(self.sys.join("slaves")).unwrap_or_default();
        let is_lost = |name: &String| {
            let link = self.sys.join("slaves").join(name);
            !host.exists(&link) || Self::at(host.resolve(link)).has_lost_a_disk(host)
        };

        if HolderKind::of(host, self) == HolderKind::Multipath {
            below.iter().all(is_lost)
        } else {
            below.iter().any(is_lost)
        }
    }

    pub fn mounts<'a>(&self, host: &Host, table: &'a Mounts) -> impl Iterator<Item = &'a Mount> + use<'a> {
        table.of_device(self.number(host), self.node())
    }

    pub fn partition_number(&self, host: &Host) -> Option<u32> {
        self.attribute(host, "partition")?.parse().ok()
    }

    /// The disk that this partition is on, or this disk itself.
    pub fn whole_disk(&self, host: &Host) -> Self {
        match self.sys.parent() {
            Some(disk) if self.partition_number(host).is_some() => Self::at(disk.to_owned()),
            _ => self.clone(),
        }
    }

    /// This disk, then its partitions.
    pub fn with_partitions(&self, host: &Host) -> Vec<Self> {
        let mut blocks = vec![self.clone()];

        for name in host.list(&self.sys).unwrap_or_default() {
            let block = Self::at(self.sys.join(&name));
            if name.starts_with(&self.name) && block.partition_number(host).is_some() {
                blocks.push(block);
            }
        }
        blocks
    }
}

/// The key by which `sdz` comes before `sdaa`.
fn kernels_order(name: &str) -> (Option<&str>, usize, &str) {
    (name.get(..2), name.len(), name)
}

/// A whole disk and what it says it is.
#[derive(Clone, Debug)]
pub struct Disk {
    pub block: Block,
    pub serial: Serial,
}

impl Disk {
    /// Asks one disk, and waits for as long as it takes. `Scan` is for disks that may be nothing to do with us.
    pub fn read(host: &Host, block: Block) -> Self {
        Self { serial: Serial::read(host, &block), block }
    }

    /// Every disk that answers in time.
    pub fn all(host: &Host) -> Result<Vec<Self>> {
        Ok(Scan::take(host)?.disks)
    }
}
