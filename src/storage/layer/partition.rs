//! The layer for a partition that someone else has made.

use crate::reason::blocked;
use crate::storage::block::{Block, VolumeId};
use crate::sys::Host;
use anyhow::Result;

/// The partition with this number. The kernel announces partitions after their disk, so a missing one is a wait.
pub fn find(host: &Host, id: &VolumeId, disk: &Block, number: u32) -> Result<Block> {
    for block in disk.with_partitions(host) {
        if block.partition_number(host) == Some(number) {
            return Ok(block);
        }
    }

    blocked!(PartitionMissing, "volume {id} ({}) has no partition {number}", disk.node().display())
}
