//! `grow-root`: grows the root partition and filesystem with their disk.

use crate::config::Growth;
use crate::reason::blocked;
use crate::step_report::StepReport;
use crate::storage::block::{Block, Disk};
use crate::storage::grow::Growing;
use crate::storage::layer::{Layer, Stack, partition};
use crate::storage::select::Base;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::RunMode;
use crate::text::printable;
use anyhow::{Context, Result};
use std::path::Path;

/// The name of its lock. No volume's name starts with a dot.
const LOCK: &str = ".root";

pub fn grow(host: &Host, mode: RunMode) -> Result<StepReport> {
    let _lock = if mode.is_dry_run() { None } else { Some(super::lock(host, LOCK)?) };
    let device = device(host)?;
    let disk = device.whole_disk(host);

    let layers = Vec::from_iter(device.partition_number(host).map(Layer::Partition));
    let stack = Stack::with_layers(host, Base::nameless(Disk::read(host, disk.clone())), &layers)?;
    let mut report =
        Growing { title: "the root filesystem", stack: &stack, growth: Growth::Partition }.run(host, mode)?;

    if let Some(last) = partition::last(host, &disk)
        && last != device
        && partition::room_behind(host, &last).is_some()
    {
        let (last, disk) = (last.node(), disk.node());
        report.warnings.push(format!(
            "{} has room, but {} lies between that and the root",
            disk.display(),
            last.display()
        ));
    }
    Ok(report)
}

/// The disk or the partition that the root filesystem is on.
fn device(host: &Host) -> Result<Block> {
    let mounts = Mounts::read(host)?;
    let root = mounts.at(Path::new("/")).context("the mount table has no /")?;

    let mut devices = Block::disks(host)?.into_iter().flat_map(|disk| disk.with_partitions(host));
    let Some(device) = devices.find(|device| device.mounts(host, &mounts).any(|mount| mount == root)) else {
        let source = printable(&root.source.to_string_lossy());
        blocked!(
            CannotGrow,
            "refusing to grow the root filesystem: it is on {source}, and not on a disk or a partition itself\n\
             grow each layer with its own program, and remove `grow-root` from the config"
        )
    };
    Ok(device)
}
