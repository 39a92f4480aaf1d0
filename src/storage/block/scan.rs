//! Reads the serials of all disks, and waits for none that has stalled.
//!
//! The kernel remembers a serial on every bus but virtio-blk. There each read is a request to the disk, which waits
//! behind a full queue and cannot be interrupted.

use super::{Block, Disk, Serial};
use crate::sys::Host;
use crate::sys::machine::Tool;
use crate::sys::threads::with_time_limit;
use anyhow::Result;
use std::time::Duration;

const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// The node's disks at one moment.
pub struct Scan {
    pub disks: Vec<Disk>,
    /// Those that gave no answer in time. Any of them may be a volume.
    pub silent: Vec<Block>,
}

impl Scan {
    pub fn take(host: &Host) -> Result<Self> {
        let mut scan = Self { disks: Vec::new(), silent: Vec::new() };

        for block in Block::disks(host)? {
            if !may_keep_us_waiting(host, &block) {
                scan.disks.push(Disk::read(host, block));
            } else if let Some(serial) = serial_of_busy_disk(host, &block) {
                scan.disks.push(Disk { block, serial });
            } else {
                scan.silent.push(block);
            }
        }
        Ok(scan)
    }
}

/// Whether it is a virtio-blk disk with requests under way.
fn may_keep_us_waiting(host: &Host, block: &Block) -> bool {
    let is_busy = |counts: String| counts.split_whitespace().any(|count| count != "0");

    block.name.starts_with("vd") && block.attribute(host, "inflight").is_some_and(is_busy)
}

fn serial_of_busy_disk(host: &Host, block: &Block) -> Option<Serial> {
    let disk = block.clone();

    with_time_limit(host, &block.node().to_string_lossy(), ANSWER_LIMIT, move |host| {
        read_in_a_child(host, &disk).unwrap_or_else(|_| Serial::read(host, &disk))
    })
}

/// A thread that is stuck in the kernel would keep this process from ending. A child can be left behind.
fn read_in_a_child(host: &Host, disk: &Block) -> Result<Serial> {
    let output = host.machine()?.run(&Tool::new("cat").arg(host.path(disk.sys().join("serial"))))?;
    let text = String::from_utf8_lossy(&output.stdout).trim_matches([' ', '\n', '\0']).to_owned();

    Ok(Serial::of_virtio(text))
}
