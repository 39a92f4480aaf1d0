//! Finds the partitions of software RAID arrays and of multipath devices.
//!
//! Ironic puts the config drive in a partition of the root device, which on bare metal may be either. Other stacked
//! devices, such as logical volumes and loop devices, hold what someone put there, and are never taken for the drive.

use crate::storage::block::{Block, Disk};
use crate::sys::Host;
use std::path::PathBuf;

const CLASS_DIR: &str = "/sys/class/block";

/// How many arrays and maps may lie between a partition and its disks.
const MOST_LAYERS: u8 = 8;

/// The device nodes of those partitions, by what they are built on.
#[derive(Default)]
pub struct StackedPartitions {
    /// With nothing but this machine's own disks below them.
    pub on_local_disks: Vec<PathBuf>,
    /// With a Cinder volume below them, or a device that we know nothing about.
    pub elsewhere: Vec<PathBuf>,
}

impl StackedPartitions {
    pub fn find(host: &Host, local_disks: &[Disk]) -> Self {
        let mut found = Self::default();

        for name in host.list(CLASS_DIR).unwrap_or_default() {
            if !is_stacked(&name) {
                continue;
            }
            let block = Block::named(host, &name);
            if block.partition_number(host).is_none() && !is_multipath_partition(host, &block) {
                continue;
            }

            if rests_on(host, &block, local_disks, 0) {
                found.on_local_disks.push(block.node());
            } else {
                found.elsewhere.push(block.node());
            }
        }

        found
    }
}

/// Whether a device of this name is made out of others, by md or by device-mapper.
fn is_stacked(name: &str) -> bool {
    name.starts_with("md") || name.starts_with("dm-")
}

/// The kernel does not partition a multipath device. kpartx makes a map for each partition, and names it so.
fn is_multipath_partition(host: &Host, block: &Block) -> bool {
    block.attribute(host, "dm/uuid").is_some_and(|uuid| uuid.starts_with("part") && uuid.contains("-mpath-"))
}

/// Whether every disk below a device is one of `disks`. `depth` counts the layers above it.
fn rests_on(host: &Host, block: &Block, disks: &[Disk], depth: u8) -> bool {
    let whole = block.whole_disk(host);
    if !is_stacked(&whole.name) {
        return disks.iter().any(|disk| disk.block.name == whole.name);
    }

    // The kernel lists every member of an array or a map that can be read, so an empty list hides no volume.
    let Ok(members) = host.list(whole.sys().join("slaves")) else { return false };
    depth < MOST_LAYERS && members.iter().all(|name| rests_on(host, &Block::named(host, name), disks, depth + 1))
}
