//! The layer that makes one RAID 0 of several local disks, with mdadm.

use super::note::{Note, Place};
use super::{Stack, When, array_map, luks};
use crate::reason::{Obstacle, Reason};
use crate::step_report::log_if_failed;
use crate::storage::block::device::Device;
use crate::storage::block::{Block, HolderKind, Holders, probe};
use crate::storage::mount::prepare::restore_labels;
use crate::storage::select::Base;
use crate::storage::select::local::stamp;
use crate::sys::machine::Tool;
use crate::sys::mounts::Mounts;
use crate::sys::write::create_dirs;
use crate::sys::{Host, selinux};
use anyhow::Result;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub const PROGRAM: &str = "mdadm";

/// Where md's superblock of version 1.2 starts, and how.
const SUPERBLOCK: u64 = 4096;
const MAGIC: [u8; 4] = [0xfc, 0x4e, 0x2b, 0xa9];
/// Where that has the number of members.
const RAID_DISKS: usize = 92;

/// The array that runs on all of these disks. udev may have assembled it, under a name of its own.
pub fn find(host: &Host, base: &Base) -> Result<Option<Block>> {
    let mut holders = Vec::new();
    for disk in &base.disks {
        holders.push(host.list(disk.block.sys().join("holders"))?);
    }

    let [name] = &holders[0][..] else { return Ok(None) };
    let array = Block::named(host, name);
    let is_running =
        array.attribute(host, "md/array_state").is_some_and(|state| state != "inactive" && state != "clear");
    if !is_running || holders.iter().any(|names| *names != holders[0]) {
        return Ok(None);
    }

    // Disks that only fit the selector may be the members of a stranger's array.
    Ok(if is_member(host, base, 0)? { Some(array) } else { None })
}

/// Whether one of the disks is in the array that novanode made for this volume.
fn is_member(host: &Host, base: &Base, index: usize) -> Result<bool> {
    let labels = probe::labels(&Device::open(host, &Stack::of_member(base, index))?.file)?;

    Ok(labels.is_raid_member() && stamp::is_on(labels.uuid.as_deref(), &base.id))
}

/// How many members the array has that this disk is in. None for a superblock of a version that novanode does not make.
pub fn member_count(member: &File) -> io::Result<Option<usize>> {
    let mut start = [0; RAID_DISKS + 4];
    member.read_exact_at(&mut start, SUPERBLOCK)?;

    let [.., a, b, c, d] = start;
    Ok(start.starts_with(&MAGIC).then_some(u32::from_le_bytes([a, b, c, d]) as usize))
}

/// Marks every member, and then makes the array. The caller has checked and locked them all.
pub fn make(host: &Host, base: &Base, members: &[Device]) -> Result<()> {
    for member in members {
        Note { volume: base.id.clone(), members: members.len() }.write(member, Place::Head)?;
    }

    // With any host as its home, udev assembles it whatever the server is called by then.
    let tool = Tool::new(PROGRAM).args(["--create", &node_for(base), "--run", "--level=0", "--metadata=1.2"]).args([
        "--homehost=any",
        &format!("--uuid={}", stamp::new_uuid(base)?),
        &format!("--raid-devices={}", members.len()),
    ]);
    run_on(host, tool, members)
}

pub fn assemble(host: &Host, base: &Base, members: &[Device]) -> Result<()> {
    run_on(host, Tool::new(PROGRAM).args(["--assemble", &node_for(base)]), members)
}

fn run_on(host: &Host, mut tool: Tool, members: &[Device]) -> Result<()> {
    for member in members {
        tool = tool.arg(member.pinned_path());
    }

    log_if_failed(label_runtime_dir(host));
    tool.run(host.machine()?)?;
    Ok(())
}

/// Makes mdadm's directory with its SELinux label. Our mdadm would make it without, and the one that udev runs could
/// then not read the array's name there.
fn label_runtime_dir(host: &Host) -> Result<()> {
    if !selinux::is_on(host) {
        return Ok(());
    }

    let dir = host.path("/run/mdadm");
    create_dirs(&dir)?;
    restore_labels(host.machine()?, &dir)
}

/// The name goes by the volume's ID, since md takes only 32 characters.
fn node_for(base: &Base) -> String {
    format!("/dev/md/novanode-{:.8}", base.id.short())
}

/// Stops each array of this volume that does not run on all the members: one that udev has begun to assemble, or one
/// that has lost some or all of them. Nothing on the disks changes.
pub fn stop_remains(host: &Host, base: &Base) -> Result<()> {
    for (index, disk) in base.disks.iter().enumerate() {
        let holders = Holders::of(host, &Mounts::default(), &disk.block)?;
        if holders.lowest().is_some() && is_member(host, base, index)? {
            close_all(host, &holders)?;
        }
    }

    // mdadm would try to add the members to such an array, and the kernel would refuse them.
    for array in array_map::without_disks(host, &base.id) {
        close_all(host, &Holders::of(host, &Mounts::default(), &array)?)?;
        stop(host, &array).map_err(|error| still_in_use(&array.name, &error))?;
    }
    Ok(())
}

/// Closes the arrays among `holders`, and novanode's own mappings.
fn close_all(host: &Host, holders: &Holders) -> Result<()> {
    for holder in holders.iter() {
        let closed = match holder.kind {
            HolderKind::Raid => stop(host, &holder.block),
            _ if luks::is_ours(host, &holder.block) => luks::close(host, &holder.block, When::Now),
            _ => continue,
        };
        closed.map_err(|error| still_in_use(&holder.title(), &error))?;
    }
    Ok(())
}

fn still_in_use(device: &str, error: &anyhow::Error) -> Obstacle {
    Reason::DiskBusy.because(format!(
        "{device} is left from before a member was lost, and is still in use: {error:#}\n\
         end the processes and containers that have it open"
    ))
}

pub fn stop(host: &Host, array: &Block) -> Result<()> {
    Tool::new(PROGRAM).arg("--stop").arg(array.node()).run(host.machine()?)?;
    Ok(())
}

/// The members that still have their note, each held open.
pub fn noted_members(host: &Host, base: &Base) -> Result<Vec<Device>> {
    let mut noted = Vec::new();

    for index in 0..base.disks.len() {
        let member = Device::open(host, &Stack::of_member(base, index))?;
        if Note::read(&member.file, member.length, Place::Head)?.is_some_and(|note| note.volume == base.id) {
            noted.push(member);
        }
    }
    Ok(noted)
}
