//! `volume grow`.

use super::Subject;
use crate::config::Growth;
use crate::exit::stop;
use crate::step_report::StepReport;
use crate::storage::block::{Block, Holders};
use crate::storage::grow::{self, Growing};
use crate::storage::layer::{Stack, partition};
use crate::storage::select::csi::CsiUse;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::write::RunMode;
use crate::text::{printable, shell_word};
use anyhow::Result;
use std::path::Path;

/// `growth` is what the command line asks for. The config's `grow: partition` counts too.
pub fn run(subject: &Subject, growth: Growth, mode: RunMode) -> Result<StepReport> {
    let host = subject.host();
    let name = &subject.name;
    let _lock = if mode.is_dry_run() { None } else { Some(super::lock(host, name)?) };

    let base = subject.locate_mounted()?;
    if mode == RunMode::Act {
        grow::rescan(host, base.first())?;
    }

    let mut volume = subject.volume.clone();
    if growth == Growth::Partition {
        volume.partition = last_partition(host, subject, base.first())?;
        volume.grow = growth;
    }

    let stack = Stack::find(host, base, &volume)?;
    // What CSI has staged is refused for that, wherever its filesystem is.
    if !matches!(CsiUse::of(host, &stack.base.id), CsiUse::Staged(_)) {
        refuse_if_further_up(host, name, stack.top())?;
    }
    let title = format!("volume {name}");
    Growing { title: &title, stack: &stack, growth: volume.grow }.run(host, mode)
}

/// The number of the partition that `--partition` extends. None on a disk that has none.
fn last_partition(host: &Host, subject: &Subject, disk: &Block) -> Result<Option<u32>> {
    let Some(last) = partition::last(host, disk) else { return Ok(subject.volume.partition) };
    let number = last.partition_number(host);

    let is_in_use = !Holders::all_mounts(host, &Mounts::read(host)?, &last)?.is_empty();
    let is_the_volumes = subject.volume.partition.map_or(is_in_use, |declared| Some(declared) == number);
    if !is_the_volumes {
        stop!(
            Refused,
            "refusing to grow volume {} ({}): only its last partition has room behind it, and that is {}, which is not {}",
            subject.name,
            disk.node().display(),
            last.node().display(),
            if subject.volume.partition.is_some() { "the declared one" } else { "mounted" }
        );
    }
    Ok(number)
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

    // The last one first, since only that can grow.
    for partition in partition::last(host, device).into_iter().chain(device.with_partitions(host)) {
        if let Some(mount) = partition.mounts(host, &table).next() {
            stop!(
                Refused,
                "{refusal}: its filesystem is on the partition {}, which is mounted at {}\n\
                 to extend that too, add --partition",
                partition.node().display(),
                printable(&mount.target.to_string_lossy())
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
