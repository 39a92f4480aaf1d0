//! Whether the three views agree on where a volume is attached, and whether it has reached its pod.

mod stuck;
mod with_disk;
mod without_disk;

use super::{NOT_OURS, evidence, found, openstack};
use crate::doctor::cluster::watch::FLAPPING;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::storage::block::HolderKind;

/// The first step wherever a healthy attach passes through the same state.
const MAY_BE_UNDER_WAY: &str = "if the pod is less than a minute old, this may still be under way: look again first";
/// The step that finds out why an attach fails.
const ATTACHER_LOG: &str = "read the csi-attacher and cinder-csi-plugin logs of the Cinder CSI controller";
/// Filesystems that are destroyed if two servers mount them at once.
const FOR_ONE_WRITER: [&str; 5] = ["ext2", "ext3", "ext4", "xfs", "btrfs"];

/// Checks one volume's attachment. Each finding gets what every view says as evidence.
pub fn check(volume: &VolumeViews) -> Vec<Finding> {
    let mut findings =
        found([stuck::check(volume), check_other_servers(volume), check_flapping(volume), check_records_agree(volume)]);

    if let Some(finding) = check_this_node(volume) {
        if is_explained_by(&finding, &findings) {
            log::debug!("leaving out {} for volume {}: another finding explains it", finding.id, volume.id);
        } else {
            // `disk-missing` has the same evidence, and a fix that the other's advice would forbid.
            findings.retain(|other| !(other.id == Kind::AttachmentDisputed && finding.id == Kind::DiskMissing));
            findings.push(finding);
        }
    }

    findings.into_iter().map(|finding| finding.with_evidence_lines(evidence::from_each_view(volume))).collect()
}

/// Compares the node with the other views, at this moment.
fn check_this_node(volume: &VolumeViews) -> Option<Finding> {
    match volume.on_node() {
        Presence::Present => with_disk::check(volume),
        Presence::Absent => without_disk::check(volume),
        Presence::Unknown => None,
    }
}

/// Whether a finding about this moment is only an effect of one of the `others`.
fn is_explained_by(finding: &Finding, others: &[Finding]) -> bool {
    others.iter().any(|other| match other.id {
        // One moment of a status that keeps changing says nothing.
        Kind::AttachmentFlapping => true,
        Kind::VolumeAttachedElsewhere => finding.id == Kind::VolumeNotAttached,
        _ => false,
    })
}

/// Finds a volume that another server has.
fn check_other_servers(volume: &VolumeViews) -> Option<Finding> {
    let cinder = volume.cinder()?;
    if cinder.elsewhere.is_empty() {
        return None;
    }
    let title = volume.title();

    if cinder.is_multiattach && !volume.disks.iter().any(|disk| is_for_one_writer(disk)) {
        let finding = Finding::new(Kind::VolumeMultiattached, format!("{title} is shared with another server"))
            .with_fix("nothing, if what uses it is made for a shared disk; ext4 and XFS are not");
        return Some(finding);
    }

    let is_also_here = cinder.here.is_some() || !volume.disks.is_empty();
    let finding = if is_also_here {
        Finding::new(Kind::VolumeAttachedElsewhere, format!("{title} is also attached to another server"))
    } else if volume.is_wanted_here() {
        let side = if volume.cluster.is_some() { Side::Kubernetes } else { Side::OpenStack };
        Finding::new(Kind::VolumeAttachedElsewhere, format!("{title} is still attached to another server"))
            .blaming(side)
    } else {
        return None;
    };

    // No detach can start while another is under way, which `volume-stuck` says.
    if cinder.status != "in-use" {
        return Some(finding.with_fix("look again once Cinder has it as `in-use` or `available`"));
    }
    Some(finding.with_fix_steps(cinder.elsewhere.iter().flat_map(|attachment| openstack::release(volume, attachment))))
}

/// Whether a disk's filesystem would be destroyed by a second server. Servers can share a volume group, each with
/// logical volumes of its own.
fn is_for_one_writer(disk: &NodeDisk) -> bool {
    let has_lvm = disk.holders.iter().any(|holder| holder.kind == HolderKind::Lvm);

    !has_lvm && disk.mounts.iter().any(|mount| FOR_ONE_WRITER.contains(&mount.filesystem.as_str()))
}

/// Finds a volume that the Node's status kept gaining and losing during `--watch`, though its disk stayed.
fn check_flapping(volume: &VolumeViews) -> Option<Finding> {
    let Some(Ok(watched)) = &volume.views.watched else {
        return None;
    };

    let changes = *watched.changes.get(&volume.id)?;
    let is_disk_steady = watched.steady.iter().any(|id| id.matches(&volume.id));
    if changes < FLAPPING || !is_disk_steady {
        return None;
    }

    let message = format!("the Node's status keeps gaining and losing {}, while its disk never moves", volume.title());
    let finding = Finding::new(Kind::AttachmentFlapping, message)
        .with_evidence(format!("kubernetes: {changes} changes in {}", watched.duration))
        .with_fix(NOT_OURS)
        .with_fix(
            "look for a second controller that writes the status, or one that cannot find this server: \
             read kube-controller-manager's log for the volume's ID",
        );
    Some(finding)
}

/// Finds a volume of which the kernel, Nova and Cinder do not all say the same.
fn check_records_agree(volume: &VolumeViews) -> Option<Finding> {
    let only_kernel_knows = volume.on_node() == Presence::Present && volume.in_cloud() == Presence::Absent;
    let nova_and_cinder_differ =
        volume.cinder().is_some_and(|cinder| cinder.here.is_some() != volume.is_attached_in_nova());
    // With no disk, `disk-missing` says more.
    let only_nova_knows =
        volume.is_attached_in_nova() && volume.is_unknown_to_cinder() && volume.on_node() != Presence::Absent;
    if !(only_kernel_knows || nova_and_cinder_differ || only_nova_knows) {
        return None;
    }

    let message = format!("OpenStack's records of {} do not match each other, or the disk", volume.title());
    let mut finding = Finding::new(Kind::AttachmentDisputed, message);
    if only_nova_knows {
        finding = finding.with_fix("see whether the volume is in another project than these credentials");
    }
    Some(finding.with_fix(openstack::ASK_THE_OPERATOR))
}
