//! Whether a volume's new size has reached its disk, its partition, and then its filesystem.

use super::openstack;
use crate::commands::volume::grow::command_to_grow;
use crate::config::Growth;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::disks::{Measured, NodeDisk};
use crate::doctor::volume_views::VolumeViews;
use crate::storage::block::Bus;
use crate::text::size;
use std::path::Path;

const GIB: u64 = 1 << 30;
/// How much smaller than its volume a disk may be. Encryption on the compute host takes its header out of the volume.
const SLACK: u64 = GIB / 2;

/// Finds the first of the three that has not grown.
pub fn check(volume: &VolumeViews, disk: &NodeDisk) -> Option<Finding> {
    check_disk(volume, disk).or_else(|| check_partition(volume, disk)).or_else(|| check_filesystem(volume, disk))
}

/// Compares Cinder's size with the kernel's.
fn check_disk(volume: &VolumeViews, disk: &NodeDisk) -> Option<Finding> {
    let in_cinder = volume.cinder()?.gibibytes.saturating_mul(GIB);
    if in_cinder < disk.size.saturating_add(SLACK) {
        return None;
    }

    let mut finding =
        Finding::new(Kind::DeviceNotGrown, format!("{} was extended, and its disk was not", volume.title()))
            .with_evidence(format!("Cinder says {}, and the kernel {}", size(in_cinder), size(disk.size)));

    if let Some(command) = command_to_rescan(disk) {
        finding = finding
            .with_fix("have the kernel read its size again, as root:")
            .with_fix(command)
            .with_fix("if that changes nothing:");
    }
    Some(finding.with_fix_steps(openstack::attach_again(volume)))
}

/// None for virtio-blk, where only the hypervisor can announce a new size.
fn command_to_rescan(disk: &NodeDisk) -> Option<String> {
    let file = match disk.serial.bus {
        Bus::Scsi | Bus::Ata | Bus::Usb => "rescan",
        Bus::Nvme => "rescan_controller",
        Bus::Virtio | Bus::Other => return None,
    };
    Some(format!("echo 1 >/sys/class/block/{}/device/{file}", disk.device.file_name()?.display()))
}

/// Finds room behind the root partition, or behind one that the config wants extended. Any other may be small on purpose.
fn check_partition(volume: &VolumeViews, disk: &NodeDisk) -> Option<Finding> {
    let (mounts, room) = disk.room_behind.as_ref()?;
    let is_root = mounts.iter().any(|mount| mount.target == Path::new("/"));
    let is_wanted = !mounts.is_empty() && volume.declared.is_some_and(|declared| declared.growth == Growth::Partition);
    if !is_root && !is_wanted {
        return None;
    }

    let whose = if is_root { "the root partition" } else { "its partition" };
    let name = volume.name().map_or(volume.id.to_string(), String::from);
    let finding =
        Finding::new(Kind::PartitionNotGrown, format!("{} has room that {whose} does not use", volume.title()))
            .with_evidence(format!("{} of {} lie behind its last partition", size(*room), size(disk.size)))
            .with_fix(format!("novanode volume grow {name} --partition"));
    Some(if is_root {
        finding.with_fix("with `grow-root: true` in the config, that happens at each extend")
    } else {
        finding
    })
}

/// Compares the kernel's size with the filesystem's, unless the config says that it is not to grow.
fn check_filesystem(volume: &VolumeViews, disk: &NodeDisk) -> Option<Finding> {
    let Measured { room, device, mount } = disk.measured.as_ref()?;
    let should_grow = volume.declared.is_none_or(|declared| declared.growth != Growth::Nothing);
    if !should_grow || !room.is_worth_growing() {
        return None;
    }

    let fix = if volume.record.is_some() {
        "have its PersistentVolumeClaim request the new size, so that Cinder CSI grows it".into()
    } else if let Some(name) = volume.name() {
        format!("novanode volume grow {name}")
    } else if *device != disk.device {
        // `volume grow` knows of a partition only from the config.
        command_to_grow(device, mount)?
    } else {
        format!("novanode volume grow {}", volume.id)
    };
    let finding =
        Finding::new(Kind::FilesystemNotGrown, format!("{} grew, and its filesystem did not", volume.title()))
            .with_evidence(format!("the filesystem has {} and the device {}", size(room.filesystem), size(room.device)))
            .with_fix(fix);
    Some(finding)
}
