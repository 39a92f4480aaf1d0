//! `volume grow`.

use super::Subject;
use crate::exit::stop;
use crate::step_report::StepReport;
use crate::storage::block::{Block, Holders};
use crate::storage::fs::grow;
use crate::storage::layer::{Layer, Stack};
use crate::storage::select::csi::CsiUse;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::write::RunMode;
use crate::text::{printable, shell_word};
use anyhow::Result;
use std::path::Path;

pub fn run(subject: &Subject, mode: RunMode) -> Result<StepReport> {
    let host = subject.host();
    let _lock = if mode.is_dry_run() { None } else { Some(super::lock(host, &subject.name)?) };

    let attached = subject.locate_mounted()?;
    if mode == RunMode::Act {
        grow::rescan(host, &attached.disk.block)?;
    }

    let stack = Stack::open(host, &attached, &Layer::all_of(&subject.volume))?;
    // What CSI has staged is refused for that, wherever its filesystem is.
    if !matches!(CsiUse::of(host, &attached.id), CsiUse::Staged(_)) {
        refuse_if_further_up(host, &subject.name, &stack.top)?;
    }
    grow::grow(host, &subject.name, &stack, mode)
}

/// Refuses a volume whose filesystem is not on `device` itself, but on a partition of it or on a holder.
fn refuse_if_further_up(host: &Host, name: &str, device: &Block) -> Result<()> {
    let table = Mounts::read(host)?;
    if device.mounts(host, &table).next().is_some() {
        return Ok(());
    }
    let disk = device.node();
    let refusal = format!("refusing to grow volume {name} ({})", disk.display());

    if let Some(what) = Holders::of(host, &table, device)?.describe() {
        stop!(
            Refused,
            "{refusal}: {what}\n\
             grow each layer with its own program, from the disk upwards, and then the filesystem; `lsblk {}` shows them",
            disk.display()
        );
    }

    // Only the last partition has room to grow into, and cloud images give that one the lowest number.
    let start = |block: &Block| block.attribute(host, "start").and_then(|sector| sector.parse::<u64>().ok());
    let mut partitions = device.with_partitions(host);
    partitions.sort_by_key(start);

    for partition in partitions.iter().rev() {
        if let (Some(number), Some(mount)) = (partition.partition_number(host), partition.mounts(host, &table).next()) {
            let node = partition.node();
            let then =
                command_to_grow(&node, mount).map_or("grow the filesystem".into(), |command| format!("`{command}`"));
            stop!(
                Refused,
                "{refusal}: its filesystem is on the partition {}, which is mounted at {}\n\
                 to grow it, run `growpart {} {number}`, and then {then}",
                node.display(),
                printable(&mount.target.to_string_lossy()),
                disk.display()
            );
        }
    }
    Ok(())
}

/// The command with which a person grows the filesystem on `device`. None for a type that we do not know.
pub fn command_to_grow(device: &Path, mount: &Mount) -> Option<String> {
    let target = printable(&shell_word(&mount.target.to_string_lossy()));

    match mount.filesystem.as_str() {
        "ext3" | "ext4" => Some(format!("resize2fs {}", device.display())),
        "xfs" => Some(format!("xfs_growfs -d {target}")),
        "btrfs" => Some(format!("btrfs filesystem resize max {target}")),
        _ => None,
    }
}
