//! Reads the serials of all disks, and waits for none that has stalled.
//!
//! The kernel remembers a serial on every bus but virtio-blk. There each read is a request to the disk, which waits
//! behind a full queue and cannot be interrupted.

use super::{Block, CLASS_DIR, Disk, Serial};
use crate::sys::machine::Tool;
use crate::sys::threads::with_time_limit;
use crate::sys::{Host, unless_missing};
use anyhow::Result;
use std::os::unix::fs::DirEntryExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// The node's disks at one moment.
#[derive(Default)]
pub struct Scan {
    pub disks: Vec<Disk>,
    /// Those that gave no answer in time. Any of them may be a volume.
    pub silent: Vec<Block>,
}

impl Scan {
    pub fn take(host: &Host) -> Result<Self> {
        let mut scan = Self::default();

        for block in Block::disks(host)? {
            scan.ask(host, block);
        }
        Ok(scan)
    }

    /// A scan of the same disks. One that has given its name keeps it, so only the others are asked again.
    fn repeat(&self, host: &Host) -> Self {
        let mut scan = Self::default();

        for disk in &self.disks {
            if disk.serial.text.is_empty() && disk.serial.wwn.is_none() {
                scan.ask(host, disk.block.clone());
            } else {
                scan.disks.push(disk.clone());
            }
        }
        for block in &self.silent {
            scan.ask(host, block.clone());
        }
        scan
    }

    fn ask(&mut self, host: &Host, block: Block) {
        if !may_keep_us_waiting(host, &block) {
            self.disks.push(Disk::read(host, block));
        } else if let Some(serial) = serial_of_busy_disk(host, &block) {
            self.disks.push(Disk { block, serial });
        } else {
            self.silent.push(block);
        }
    }
}

/// Spares the lookups of several volumes from each asking every disk. It starts afresh when a disk comes or goes.
#[derive(Default)]
pub struct SharedScan(Mutex<Option<(Vec<u64>, Arc<Scan>)>>);

impl SharedScan {
    pub fn get(&self, host: &Host) -> Result<Arc<Scan>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Before the scan, so that a disk which comes during it brings another.
        let now = attachments(host)?;

        if let Some((then, earlier)) = &*last
            && *then == now
        {
            let earlier = Arc::clone(earlier);
            // A busy disk is slow to answer, and the lookups should not wait for that one after the other.
            drop(last);
            return Ok(Arc::new(earlier.repeat(host)));
        }

        let scan = Arc::new(Scan::take(host)?);
        *last = Some((now, Arc::clone(&scan)));
        Ok(scan)
    }
}

/// A number for each block device, which differs at each attach, since sysfs does not reuse inode numbers.
fn attachments(host: &Host) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();

    for entry in unless_missing(fs_err::read_dir(host.path(CLASS_DIR)))?.into_iter().flatten() {
        numbers.push(entry?.ino());
    }
    Ok(numbers)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::write::{RunMode, Writer};

    #[test]
    fn a_shared_scan_sees_a_late_serial_and_a_new_disk() {
        let (_dir, host) = crate::testing::host_with(&[("/sys/class/block/vdb/serial", "")]);
        let shared = SharedScan::default();
        let serials_after = |disk: &str, serial: &str| {
            Writer::new(&host, RunMode::Act).write(format!("{CLASS_DIR}/{disk}/serial"), serial).unwrap();
            shared.get(&host).unwrap().disks.iter().map(|disk| disk.serial.text.clone()).collect::<Vec<_>>()
        };

        assert_eq!(serials_after("vdb", ""), [""]);
        assert_eq!(serials_after("vdb", "one"), ["one"]);
        assert_eq!(serials_after("vdc", "two"), ["one", "two"]);
        assert_eq!(serials_after("vdc", "not asked for"), ["one", "two"]);
    }
}
