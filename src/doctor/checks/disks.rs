//! Disks as the kernel shows them: serials, links, device names and sizes.

use super::UNMOUNT_FIRST;
use crate::doctor::accounts::Accounts;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::doctor::node::Storage;
use crate::doctor::node::disks::{BY_ID, BY_VOLUME, Link, LocalDisk};
use crate::text::size;
use std::path::Path;

/// Nova's largest config drive, which has no serial and is never mounted for long.
const CONFIG_DRIVE: u64 = 64 << 20;
const RETRIGGER: &str = "udevadm trigger --subsystem-match=block && udevadm settle";
/// For every volume and bus: Cinder CSI compares only the name.
const CSI_RULE: &str = r#"SUBSYSTEM=="block", ENV{DEVTYPE}=="disk", ENV{OPENSTACK_VOLUME_SERIAL}=="?*", SYMLINK+="disk/by-id/virtio-$env{OPENSTACK_VOLUME_SERIAL}""#;

pub fn check_all(storage: &Storage) -> Vec<Finding> {
    let misleading = storage.links.iter().filter_map(|link| misleading_link(link, storage));
    misleading.chain(storage.disks.iter().filter_map(without_serial)).collect()
}

fn misleading_link(link: &Link, storage: &Storage) -> Option<Finding> {
    let evidence = match storage.disks.iter().find(|disk| disk.nodes.contains(&link.target)) {
        Some(disk) if disk.is(&link.claim) => return None,
        Some(disk) if storage.unidentified(&link.claim).is_some_and(|own| own.device == disk.device) => return None,
        Some(disk) => disk.describe(),
        None if link.is_dangling => {
            format!("there is no {}, and the next disk may get that name", link.target.display())
        }
        // A multipath map, say.
        None => return None,
    };
    let message = format!("{} does not lead to the volume that it names", link.path.display());
    let steps = ["mend it before a pod starts: Cinder CSI trusts a link, and may format what it leads to", RETRIGGER];
    Some(Kind::LinkWrongDisk.found(message, &steps).because([evidence]).about(&link.claim))
}

fn without_serial(disk: &LocalDisk) -> Option<Finding> {
    // QEMU makes these up for a disk that was given none.
    let is_unnamed =
        disk.serial.text.is_empty() || ["drive-", "QM0"].iter().any(|made| disk.serial.text.starts_with(made));
    let is_spare = disk.id.is_none() && disk.serial.wwn.is_none() && !disk.is_in_use() && disk.size > CONFIG_DRIVE;
    (is_unnamed && is_spare).then(|| {
        let message = format!("{} is not in use and has no serial, so nothing can tell which volume it is", disk.device.display());
        let fix = "nothing, if it is the flavor's ephemeral disk; else ask the cloud's operator why the hypervisor gives no serial";
        let evidence = format!("it has {} on bus {}", size(disk.size), disk.serial.bus);
        Kind::DiskWithoutSerial.found(message, &[fix]).because([evidence])
    })
}

pub fn check_volume(volume: &Accounts) -> Vec<Finding> {
    let Ok(storage) = &volume.views.storage else { return Vec::new() };
    match volume.disks[..] {
        [] => Vec::new(),
        [disk] => {
            let of_links = [csi_link(volume, disk, storage), own_link(volume, disk, storage)];
            of_links.into_iter().chain([device_path(volume, disk, storage), growth(volume, disk)]).flatten().collect()
        }
        _ => {
            let message = format!("several disks claim to be {}", volume.title());
            let fix =
                "use none of them until it is detached and attached again; if one stays, a hard reboot removes it";
            vec![
                Kind::SerialDuplicated
                    .found(message, &[UNMOUNT_FIRST, fix])
                    .because(volume.disks.iter().map(|disk| disk.describe())),
            ]
        }
    }
}

fn has_link(storage: &Storage, dir: &str, name: &str) -> bool {
    storage.links.iter().any(|link| link.path == Path::new(dir).join(name))
}

fn csi_link(volume: &Accounts, disk: &LocalDisk, storage: &Storage) -> Option<Finding> {
    let may_be_wanted = volume.cluster.is_some() || volume.views.cluster.is_err() && volume.declared.is_none();
    let (id, short) = (volume.id.to_string(), volume.id.short());
    let mut names = vec![format!("virtio-{short}"), format!("scsi-0QEMU_QEMU_HARDDISK_{short}")];
    if volume.id.full().is_some() {
        names.extend([
            format!("virtio-{id}"),
            format!("scsi-0QEMU_QEMU_HARDDISK_{id}"),
            format!("wwn-0x{}", id.replace('-', "")),
        ]);
    }
    if !may_be_wanted || disk.is_in_use() || names.iter().any(|name| has_link(storage, BY_ID, name)) {
        return None;
    }
    let message =
        format!("{} is here as {}, but under no name that Cinder CSI looks for", volume.title(), disk.device.display());
    let file = "/etc/udev/rules.d/63-cinder-csi.rules";
    let first = match volume.views.setup.installation.has_rules {
        true => format!("put this rule in {file}:"),
        false => format!("install novanode's package, whose rules set the property, and put this rule in {file}:"),
    };
    let steps = [&first, CSI_RULE, &format!("udevadm control --reload && {RETRIGGER}")];
    let evidence = [format!("it is on bus {}", disk.serial.bus), format!("{BY_ID} has none of: {}", names.join(", "))];
    Some(Kind::CsiLinkMissing.found(message, &steps).because(evidence))
}

fn own_link(volume: &Accounts, disk: &LocalDisk, storage: &Storage) -> Option<Finding> {
    let short = disk.id.as_ref()?.short();
    (volume.views.setup.installation.has_rules && !has_link(storage, BY_VOLUME, short)).then(|| {
        let finding = Kind::LinkMissing.found(format!("{} has no link of novanode's", volume.title()), &[RETRIGGER]);
        finding.because([format!("the rules are installed, and there is no {BY_VOLUME}/{short}")])
    })
}

fn device_path(volume: &Accounts, disk: &LocalDisk, storage: &Storage) -> Option<Finding> {
    let attachment = volume.cluster.and_then(|wanted| wanted.attachment.as_ref());
    let reports = [
        ("Nova", Side::OpenStack, volume.cloud.and_then(|attached| attached.device.as_ref())),
        ("the Node's status", Side::Kubernetes, volume.cluster.and_then(|listed| listed.listed_device.as_ref())),
        ("its VolumeAttachment", Side::Kubernetes, attachment.and_then(|attachment| attachment.device.as_ref())),
    ];
    let differs = |(who, side, path): (&str, Side, Option<&String>)| {
        let path = Path::new(path?);
        (path.parent() == Some(Path::new("/dev")) && path != disk.device).then(|| {
            let other = storage.disks.iter().find(|other| other.device == path);
            let actual = other.map(|other| format!(", but {}", other.describe())).unwrap_or_default();
            (side, format!("{who} says {}{actual}", path.display()))
        })
    };
    let (sides, evidence): (Vec<Side>, Vec<String>) = reports.into_iter().filter_map(differs).unzip();
    let message = format!("{} is {}, and is reported as another device", volume.title(), disk.device.display());
    let fix = "that name is Nova's guess, and Cinder CSI ignores it; in scripts and fstab, use a link by ID";
    Some(Kind::DevicePathDiffers.found(message, &[fix]).blaming(*sides.first()?).because(evidence))
}

fn growth(volume: &Accounts, disk: &LocalDisk) -> Option<Finding> {
    let in_cinder = volume.cinder().map_or(0, |cinder| cinder.gibibytes.saturating_mul(1 << 30));
    // Encryption on the compute host takes its header out of the volume.
    if in_cinder >= disk.size.saturating_add(1 << 29) {
        let rescan = format!("`novanode volume grow {}` rescans it; if that changes nothing:", volume.id);
        let steps = [&rescan, UNMOUNT_FIRST, "then detach and attach it"];
        let finding =
            Kind::DeviceNotGrown.found(format!("{} was extended, and its disk was not", volume.title()), &steps);
        return Some(finding.because([format!("Cinder says {}, and the kernel {}", size(in_cinder), size(disk.size))]));
    }
    let room =
        disk.room.filter(|room| room.is_worth_growing() && volume.declared.is_none_or(|declared| declared.grows))?;
    let fix = match volume.record {
        Some(_) => "have its PersistentVolumeClaim request the new size, so that Cinder CSI grows it".into(),
        None => format!("novanode volume grow {}", volume.name().map_or_else(|| volume.id.to_string(), Into::into)),
    };
    let finding =
        Kind::FilesystemNotGrown.found(format!("{} grew, and its filesystem did not", volume.title()), &[&fix]);
    Some(finding.because([format!(
        "the filesystem has {} and the device {}",
        size(room.filesystem),
        size(room.device)
    )]))
}
