//! Whether the links under /dev/disk are there, and lead to the volumes that they name.

use super::found;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::Storage;
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::node::links::{BY_ID, BY_VOLUME, Link};
use crate::doctor::volume_views::VolumeViews;
use crate::storage::block::VolumeId;
use std::path::Path;

/// The command that has udev make every disk's links again.
const RETRIGGER: &str = "udevadm trigger --subsystem-match=block && udevadm settle";
/// A udev rule that makes the link which Cinder CSI wants. It serves every volume and bus: CSI compares only the name.
const CSI_RULE: &str = r#"SUBSYSTEM=="block", ENV{DEVTYPE}=="disk", ENV{OPENSTACK_VOLUME_SERIAL}=="?*", SYMLINK+="disk/by-id/virtio-$env{OPENSTACK_VOLUME_SERIAL}""#;
/// Where that rule goes.
const CSI_RULE_FILE: &str = "/etc/udev/rules.d/63-cinder-csi.rules";

/// Finds the links that lead somewhere else than they promise.
pub fn check(storage: &Storage) -> Vec<Finding> {
    let mut findings = Vec::new();
    for link in &storage.links {
        let Some(why) = why_misleading(link, storage) else {
            continue;
        };

        let message = format!("{} does not lead to the volume that it names", link.path.display());
        let finding = Finding::new(Kind::LinkWrongDisk, message)
            .with_evidence(why)
            .with_fix("mend it before a pod starts: Cinder CSI trusts a link, and may format what it leads to")
            .with_fix(RETRIGGER)
            .about(&link.claim);
        findings.push(finding);
    }
    findings
}

/// Where a link really leads. None if it is right, or may be.
fn why_misleading(link: &Link, storage: &Storage) -> Option<String> {
    let Some(disk) = storage.disks.iter().find(|disk| disk.nodes.contains(&link.target)) else {
        if link.is_dangling {
            return Some(format!("there is no {}, and the next disk may get that name", link.target.display()));
        }
        // It leads to a device that is no disk, such as a multipath map.
        return None;
    };

    let may_be_right = storage.silent_disk_for(&link.claim).is_some_and(|silent| silent.device == disk.device);
    if disk.is_volume(&link.claim) || may_be_right {
        return None;
    }
    Some(disk.describe())
}

/// Finds the links that a volume's disk should have, and lacks.
pub fn check_volume(volume: &VolumeViews, disk: &NodeDisk, storage: &Storage) -> Vec<Finding> {
    found([check_csi_link(volume, disk, storage), check_own_link(volume, disk, storage)])
}

/// Finds a disk that Cinder CSI may be looking for, and cannot find.
fn check_csi_link(volume: &VolumeViews, disk: &NodeDisk, storage: &Storage) -> Option<Finding> {
    let may_be_wanted_by_csi = match &volume.views.cluster {
        Ok(_) => volume.cluster.is_some(),
        Err(_) => volume.declared.is_none(),
    };
    if !may_be_wanted_by_csi || disk.is_in_use() {
        return None;
    }

    let names = names_csi_looks_for(&volume.id);
    if names.iter().any(|name| has_link(storage, BY_ID, name)) {
        return None;
    }

    let first_step = if volume.views.setup.installation.has_rules {
        format!("put this rule in {CSI_RULE_FILE}:")
    } else {
        format!("install novanode's package, whose rules set the property, and put this rule in {CSI_RULE_FILE}:")
    };
    let message =
        format!("{} is here as {}, but under no name that Cinder CSI looks for", volume.title(), disk.device.display());
    let finding = Finding::new(Kind::CsiLinkMissing, message)
        .with_evidence(format!("it is on bus {}", disk.serial.bus))
        .with_evidence(format!("{BY_ID} has none of: {}", names.join(", ")))
        .with_fix(first_step)
        .with_fix(CSI_RULE)
        .with_fix(format!("udevadm control --reload && {RETRIGGER}"));
    Some(finding)
}

/// The names in /dev/disk/by-id that Cinder CSI tries, as far as the ID is known.
fn names_csi_looks_for(id: &VolumeId) -> Vec<String> {
    let short = id.short();
    let mut names = vec![format!("virtio-{short}"), format!("scsi-0QEMU_QEMU_HARDDISK_{short}")];

    if id.full().is_some() {
        names.push(format!("virtio-{id}"));
        names.push(format!("scsi-0QEMU_QEMU_HARDDISK_{id}"));
        names.push(format!("wwn-0x{}", id.to_string().replace('-', "")));
    }
    names
}

/// Finds a disk that lacks the link which novanode's rules should have made.
fn check_own_link(volume: &VolumeViews, disk: &NodeDisk, storage: &Storage) -> Option<Finding> {
    let short = disk.id.as_ref()?.short();
    if !volume.views.setup.installation.has_rules || has_link(storage, BY_VOLUME, short) {
        return None;
    }

    let finding = Finding::new(Kind::LinkMissing, format!("{} has no link of novanode's", volume.title()))
        .with_evidence(format!("the rules are installed, and there is no {BY_VOLUME}/{short}"))
        .with_fix(RETRIGGER);
    Some(finding)
}

fn has_link(storage: &Storage, dir: &str, name: &str) -> bool {
    let path = Path::new(dir).join(name);
    storage.links.iter().any(|link| link.path == path)
}
