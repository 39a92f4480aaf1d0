//! Whether a volume's new size has reached its disk, and then its filesystem.

use super::openstack;
use crate::commands::volume::grow::command_to_grow;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::disks::{LocalDisk, Measured};
use crate::doctor::volume_views::VolumeViews;
use crate::storage::block::Bus;
use crate::text::size;

const GIB: u64 = 1 << 30;
/// How much smaller than its volume a disk may be. Encryption on the compute host takes its header out of the volume.
const SLACK: u64 = GIB / 2;

/// Finds the first of the two that has not grown.
pub fn check(volume: &VolumeViews, disk: &LocalDisk) -> Option<Finding> {
    check_disk(volume, disk).or_else(|| check_filesystem(volume, disk))
}

/// Compares Cinder's size with the kernel's.
fn check_disk(volume: &VolumeViews, disk: &LocalDisk) -> Option<Finding> {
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
fn command_to_rescan(disk: &LocalDisk) -> Option<String> {
    let file = match disk.serial.bus {
        Bus::Scsi | Bus::Ata | Bus::Usb => "rescan",
        Bus::Nvme => "rescan_controller",
        Bus::Virtio | Bus::Other => return None,
    };
    Some(format!("echo 1 >/sys/class/block/{}/device/{file}", disk.device.file_name()?.display()))
}

/// Compares the kernel's size with the filesystem's, unless the config says that it is not to grow.
fn check_filesystem(volume: &VolumeViews, disk: &LocalDisk) -> Option<Finding> {
    let Measured { room, device, mount } = disk.measured.as_ref()?;
    let should_grow = volume.declared.is_none_or(|declared| declared.grows);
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
