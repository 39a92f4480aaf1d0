//! Disks as the kernel shows them: their serials and their device names.

use super::UNMOUNT_FIRST;
use crate::config::LocalKind;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::doctor::node::Storage;
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::volume_views::VolumeViews;
use crate::storage::select::local::Role;
use crate::text::size;
use std::path::Path;

/// The size of Nova's largest config drive, which has no serial and is never mounted for long.
const CONFIG_DRIVE: u64 = 64 << 20;
/// How the serials start that QEMU makes up for a disk that was given none.
const MADE_UP_SERIALS: [&str; 2] = ["drive-", "QM0"];

/// Finds the disks that may be volumes, though nothing says which.
pub fn check(storage: &Storage) -> Vec<Finding> {
    let mut findings = Vec::new();
    for disk in &storage.disks {
        if is_nameless(disk) && !disk.is_in_use() && disk.size > CONFIG_DRIVE && !is_accounted_for(disk, storage) {
            findings.push(without_serial(disk));
        }
    }
    findings
}

/// Whether a disk shows what it is: the flavor's swap or ephemeral disk, or a declared or tagged local one.
fn is_accounted_for(disk: &NodeDisk, storage: &Storage) -> bool {
    storage.as_local(disk).is_some_and(|named| {
        let is_novas = named.local.role != Role::Data || named.local.is_of(&LocalKind::Ephemeral);
        is_novas || named.volume.is_some() || named.tag.is_some()
    })
}

/// Whether the hypervisor gave a disk neither a serial nor a WWN.
fn is_nameless(disk: &NodeDisk) -> bool {
    let serial = &disk.serial.text;
    let has_no_serial = serial.is_empty() || MADE_UP_SERIALS.iter().any(|start| serial.starts_with(start));
    has_no_serial && disk.id.is_none() && disk.serial.wwn.is_none()
}

fn without_serial(disk: &NodeDisk) -> Finding {
    let device = disk.device.display();
    let message = format!("{device} is not in use and has no serial, so nothing can tell which volume it is");
    Finding::new(Kind::DiskWithoutSerial, message)
        .with_evidence(format!("it has {} on bus {}", size(disk.size), disk.serial.bus))
        .with_fix(
            "nothing, if it is a local disk; \
             else ask the cloud's operator why the hypervisor gives no serial",
        )
}

/// The finding for a volume that has more than one disk.
pub fn serial_duplicated(volume: &VolumeViews) -> Finding {
    Finding::new(Kind::SerialDuplicated, format!("several disks claim to be {}", volume.title()))
        .with_evidence_lines(volume.disks.iter().map(|disk| disk.describe()))
        .with_fix(UNMOUNT_FIRST)
        .with_fix("use none of them until it is detached and attached again; if one stays, a hard reboot removes it")
}

/// Finds a volume that Nova or Kubernetes reports under another device name than the kernel gave it.
pub fn check_device_path(volume: &VolumeViews, disk: &NodeDisk, storage: &Storage) -> Option<Finding> {
    let in_status = volume.cluster.and_then(|in_cluster| in_cluster.listed_device.as_deref());
    let in_attachment = volume.attachment().and_then(|attachment| attachment.device.as_deref());
    let reports = [
        ("Nova", Side::OpenStack, volume.nova_device()),
        ("the Node's status", Side::Kubernetes, in_status),
        ("its VolumeAttachment", Side::Kubernetes, in_attachment),
    ];

    let mut first_wrong_side = None;
    let mut evidence = Vec::new();
    for (reporter, side, path) in reports {
        if let Some(path) = path.map(Path::new)
            && is_other_device(path, disk)
        {
            first_wrong_side.get_or_insert(side);
            evidence.push(match storage.disk_at(path) {
                Some(other) => format!("{reporter} says {}, but {}", path.display(), other.describe()),
                None => format!("{reporter} says {}", path.display()),
            });
        }
    }
    let side = first_wrong_side?;

    let message = format!("{} is {}, and is reported as another device", volume.title(), disk.device.display());
    let finding = Finding::new(Kind::DevicePathDiffers, message)
        .with_evidence_lines(evidence)
        .with_fix("that name is Nova's guess, and Cinder CSI ignores it; in scripts and fstab, use a link by ID")
        .blaming(side);
    Some(finding)
}

/// Whether `path` is a device name, as opposed to a link, and not that of `disk`.
fn is_other_device(path: &Path, disk: &NodeDisk) -> bool {
    path.parent() == Some(Path::new("/dev")) && path != disk.device
}
