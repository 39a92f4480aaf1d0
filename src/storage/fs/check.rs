//! Checks a filesystem before it is used. The tools get the open device, so that a reused name cannot redirect them.

use crate::config::Filesystem;
use crate::reason::blocked;
use crate::storage::block::device::Device;
use crate::sys::command::output_tail;
use crate::sys::machine::{Machine, Tool};
use crate::text::printable;
use anyhow::Result;
use std::process::Output;

/// The program that checks a filesystem.
pub fn checker(filesystem: Filesystem) -> &'static str {
    match filesystem {
        Filesystem::Ext4 => "e2fsck",
        Filesystem::Xfs => "xfs_repair",
    }
}

/// The check that a boot makes: it replays the journal, and fixes only what is safe to fix unattended.
pub fn unclean_ext4(machine: &dyn Machine, device: &Device, name: &str) -> Result<()> {
    run(machine, device, name, Filesystem::Ext4, "-p")
}

/// Checks all of a filesystem, however clean it claims to be. An XFS must have had its log replayed.
pub fn in_full(machine: &dyn Machine, device: &Device, name: &str, filesystem: Filesystem) -> Result<()> {
    let flags = match filesystem {
        Filesystem::Ext4 => "-fp",
        Filesystem::Xfs => "-n",
    };

    run(machine, device, name, filesystem, flags)
}

fn run(machine: &dyn Machine, device: &Device, name: &str, filesystem: Filesystem, flags: &str) -> Result<()> {
    // The bits of e2fsck's exit status.
    const CORRECTED: i32 = 1 | 2;
    const LEFT_UNCORRECTED: i32 = 4;

    let program = checker(filesystem);
    let output = machine.run(&Tool::new(program).arg(flags).arg(device.pinned_path()))?;
    let says = |words: &str| {
        String::from_utf8_lossy(&output.stdout).contains(words)
            || String::from_utf8_lossy(&output.stderr).contains(words)
    };

    let found_damage = match (filesystem, output.status.code()) {
        (_, Some(0)) => return Ok(()),
        (_, None) => false,
        (Filesystem::Ext4, Some(status)) if status & !CORRECTED == 0 => return Ok(()),
        (Filesystem::Ext4, Some(status)) => status & LEFT_UNCORRECTED != 0,
        // xfs_repair has one status for damage and for a run that could not start. It says this after its search.
        (Filesystem::Xfs, Some(_)) => says("No modify flag set"),
    };

    let node = device.node().display().to_string();
    let said = match filesystem {
        Filesystem::Ext4 => output_tail(&output),
        Filesystem::Xfs => first_xfs_finding(&output).unwrap_or_else(|| output_tail(&output)),
    };
    let said = said.replace(&device.pinned_path().display().to_string(), &node);
    let failure = format!("refusing to mount volume {name} ({node}): its check failed: {said}");

    // A block that could not be read gets the same status as real damage. Only the words tell them apart.
    if !found_damage || says("Input/output error") {
        blocked!(
            DiskUnreadable,
            "{failure}\nsee the kernel's log; if it lasts, take a snapshot and run `{program} {node}`"
        );
    }
    blocked!(FilesystemDamaged, "{failure}\ntake a snapshot, then run `{program} {node}`")
}

/// The first line of xfs_repair that is not about its progress. Its last lines read the same with damage and without.
fn first_xfs_finding(output: &Output) -> Option<String> {
    let text = String::from_utf8_lossy(&output.stderr);
    let is_progress = |line: &str| line.is_empty() || line.starts_with("Phase ") || line.starts_with(' ');

    text.lines().find(|line| !is_progress(line)).map(printable)
}
