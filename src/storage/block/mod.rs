//! What the kernel shows of block devices. Nothing here opens one.

pub mod device;
pub mod events;
mod id;
mod known;
pub mod probe;
mod serial;

pub use id::VolumeId;
pub use known::{Claim, KnownIds, Witness};
#[cfg(any(test, feature = "fuzzing"))]
pub use serial::fuzz;
pub use serial::{Bus, Serial};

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
    /// From its directory in sysfs, with no symlink in it.
    pub fn at(sys: PathBuf) -> Self {
        Self { name: sys.file_name().unwrap_or_default().to_string_lossy().into_owned(), sys }
    }

    /// Whole disks and CD-ROMs, in the kernel's order.
    pub fn disks(host: &Host) -> Result<Vec<Self>> {
        let mut names = host.list(CLASS_DIR)?;
        names.extend(host.list("/sys/block")?);
        names.sort_by_key(|name| (name.get(..2).map(str::to_owned), name.len(), name.clone()));
        names.dedup();
        let find = |name: &String| {
            [CLASS_DIR, "/sys/block"].map(|dir| Path::new(dir).join(name)).into_iter().find(|dir| host.exists(dir))
        };
        let blocks = names.iter().filter(|name| HARDWARE.iter().any(|kind| name.starts_with(kind))).filter_map(find);
        // Each path of a multipath NVMe namespace is a hidden disk with no node.
        let is_disk = |block: &Self| {
            block.partition_number(host).is_none() && block.attribute(host, "hidden").as_deref() != Some("1")
        };
        Ok(blocks.map(|dir| Self::at(host.resolve(dir))).filter(is_disk).collect())
    }

    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(&self.name)
    }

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

    /// In bytes. sysfs counts in 512s whatever the sector size.
    pub fn size(&self, host: &Host) -> u64 {
        self.attribute(host, "size").and_then(|sectors| sectors.parse::<u64>().ok()).unwrap_or(0).saturating_mul(512)
    }

    /// Differs each time a disk is attached, even under the same name, since sysfs does not reuse inode numbers.
    /// None once the disk is gone.
    pub fn arrival(&self, host: &Host) -> Option<u64> {
        host.path(&self.sys).metadata().ok().map(|dir| dir.ino())
    }

    pub fn mounts<'a>(&self, host: &Host, table: &'a Mounts) -> impl Iterator<Item = &'a Mount> + use<'a> {
        table.of_device(self.number(host), self.node())
    }

    pub fn partition_number(&self, host: &Host) -> Option<u32> {
        self.attribute(host, "partition")?.parse().ok()
    }

    pub fn whole_disk(&self, host: &Host) -> Self {
        let parent = self.sys.parent().filter(|_| self.partition_number(host).is_some());
        Self::at(parent.unwrap_or(&self.sys).to_owned())
    }

    /// This disk, then its partitions.
    pub fn with_partitions(&self, host: &Host) -> Vec<Self> {
        let names = host.list(&self.sys).unwrap_or_default().into_iter().filter(|name| name.starts_with(&self.name));
        let partitions =
            names.map(|name| Self::at(self.sys.join(name))).filter(|block| block.partition_number(host).is_some());
        [self.clone()].into_iter().chain(partitions).collect()
    }
}

/// A whole disk and what it says it is.
#[derive(Clone, Debug)]
pub struct Disk {
    pub block: Block,
    pub serial: Serial,
}

impl Disk {
    pub fn read(host: &Host, block: Block) -> Self {
        Self { serial: Serial::read(host, &block), block }
    }

    pub fn all(host: &Host) -> Result<Vec<Self>> {
        Ok(Block::disks(host)?.into_iter().map(|block| Self::read(host, block)).collect())
    }
}
