//! The layer for a partition that someone else has made. novanode only ever moves the end of a disk's last one.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gpt;
mod mbr;
#[cfg(test)]
mod tests;

use super::Stack;
use crate::reason::{Reason, blocked};
use crate::storage::block::device::{Claim, Device};
use crate::storage::block::probe::{self, Foreign, Signature, Table};
use crate::storage::block::{Block, VolumeId, events};
use crate::sys::Host;
use crate::sys::machine::Tool;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// It tells the kernel of a partition's new end, while that is mounted.
pub const PROGRAM: &str = "partx";
/// A partition's new end is a multiple of this, so that it shares no page with the table behind it.
const ALIGNMENT: u64 = 1 << 20;
/// Less room than this is not worth a write to the table.
const LEAST_GAIN: u64 = 8 << 20;

/// The partition with this number. The kernel announces partitions after their disk, so a missing one is a wait.
pub fn find(host: &Host, id: &VolumeId, disk: &Block, number: u32) -> Result<Block> {
    for block in disk.with_partitions(host) {
        if block.partition_number(host) == Some(number) {
            return Ok(block);
        }
    }

    blocked!(PartitionMissing, "volume {id} ({}) has no partition {number}", disk.node().display())
}

/// The partition that lies last on a disk. Cloud images give that one the lowest number.
pub fn last(host: &Host, disk: &Block) -> Option<Block> {
    let partitions = disk.with_partitions(host).into_iter().skip(1);

    partitions.max_by_key(|partition| start(host, partition))
}

/// How many bytes lie behind a disk's last partition, if they are worth extending it for. It reads only sysfs.
pub fn room_behind(host: &Host, last: &Block) -> Option<u64> {
    let end = start(host, last)? + last.size(host);
    let room = last.whole_disk(host).size(host).saturating_sub(end);

    (room >= LEAST_GAIN + 2 * ALIGNMENT).then_some(room)
}

fn start(host: &Host, partition: &Block) -> Option<u64> {
    Some(partition.attribute(host, "start")?.parse::<u64>().ok()?.saturating_mul(512))
}

/// What it takes to extend a partition to the end of its disk.
#[derive(Debug)]
pub struct Extension {
    /// The bytes of the disk that the partition covers afterwards.
    pub extent: Range<u64>,
    /// What to write where, each once the one before is on the disk. The table is valid after each, and after any part
    /// of one. There are none if it is as it should be.
    writes: Vec<(u64, Vec<u8>)>,
}

/// A disk, read by its own sectors.
struct Sectors<'a> {
    device: &'a File,
    size: u64,
    count: u64,
}

impl Sectors<'_> {
    fn read(&self, first: u64, count: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (count * self.size) as usize];

        self.device.read_exact_at(&mut bytes, first.saturating_mul(self.size)).context("cannot read its table")?;
        Ok(bytes)
    }

    /// The sector after a partition that ends before `end` now, once it has taken what is worth taking up to `limit`.
    fn extended_end(&self, end: u64, limit: u64) -> u64 {
        let aligned = limit * self.size / ALIGNMENT * ALIGNMENT / self.size;

        if aligned.saturating_sub(end) * self.size >= LEAST_GAIN { aligned } else { end }
    }
}

impl Extension {
    /// Works it out from the table on a disk. A partition that is not the last stays as it is.
    fn plan(device: &File, length: u64, sector_size: u64, number: u32) -> Result<Self> {
        let sectors = Sectors { device, size: sector_size, count: length / sector_size };

        match probe::look_up(device)? {
            Some(Signature::Other { foreign: Foreign::PartitionTable(Table::Gpt), .. }) => {
                gpt::extend(&sectors, number)
            }
            Some(Signature::Other { foreign: Foreign::PartitionTable(Table::Mbr), .. }) => {
                mbr::extend(&sectors, number)
            }
            Some(Signature::Other { foreign, .. }) => Err(refuse(&format!("its disk holds {foreign}"))),
            _ => Err(refuse("its disk has no partition table")),
        }
    }

    /// The same for a partition that the kernel knows, whose disk is `disk`.
    pub fn of(host: &Host, disk: &Device, partition: &Block) -> Result<Self> {
        let sector_size = disk.block.attribute(host, "queue/logical_block_size").and_then(|size| size.parse().ok());
        let number = partition.partition_number(host).context("it is no partition")?;
        let extension = Self::plan(&disk.file, disk.length, sector_size.unwrap_or(512), number)?;

        if start(host, partition) != Some(extension.extent.start) || extension.size() < partition.size(host) {
            return Err(refuse("its table was changed since the kernel read it"));
        }
        Ok(extension)
    }

    pub fn size(&self) -> u64 {
        self.extent.end - self.extent.start
    }

    /// Whether there is anything to do, if only to finish what a cut has left.
    pub fn is_needed(&self, host: &Host, partition: &Block) -> bool {
        !self.writes.is_empty() || self.size() > partition.size(host)
    }
}

/// Extends a mounted partition if it is its disk's last, and tells the kernel.
pub fn extend(host: &Host, stack: &Stack, partition: &Block) -> Result<()> {
    let disk = Device::open(host, &Stack::bare(stack.base.clone()))?;
    // Under the lock that other partitioning tools take too, so that the table stays as it was read.
    disk.lock()?;
    let extension = Extension::of(host, &disk, partition)?;

    let writes: Vec<(u64, &[u8])> = extension.writes.iter().map(|(offset, bytes)| (*offset, &bytes[..])).collect();
    disk.write_blocks(Claim::Shared, &writes)?;

    let number = partition.partition_number(host).unwrap_or_default().to_string();
    Tool::new(PROGRAM).args(["--update", "--nr", &number]).arg(disk.node()).run(host.machine()?)?;
    ensure!(partition.size(host) == extension.size(), "the kernel has not taken the new size of the partition");

    disk.unlock()?;
    events::announce_change(host, &disk.block)
}

fn refuse(why: &str) -> anyhow::Error {
    Reason::CannotGrow.because(format!("refusing to extend the partition: {why}")).into()
}

/// A little-endian field.
fn get(bytes: &[u8], place: Range<usize>) -> u64 {
    probe::little_endian(&bytes[place])
}

fn set(bytes: &mut [u8], place: Range<usize>, value: u64) {
    let width = place.len();

    bytes[place].copy_from_slice(&value.to_le_bytes()[..width]);
}
