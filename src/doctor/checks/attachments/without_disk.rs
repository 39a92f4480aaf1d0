//! A volume whose disk is not here: which view expects one, and why it has not come.

use super::{ATTACHER_LOG, MAY_BE_UNDER_WAY, NOT_OURS};
use crate::doctor::checks::{AS_CLUSTER_ADMIN, UNMOUNT_FIRST, openstack};
use crate::doctor::finding::{Finding, Kind, Side};
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::text::quoted;

/// The step for when only OpenStack's view can settle it.
const ASK_THE_CLOUD: &str = "run again with --cloud to learn which side is wrong";

/// The count from which a server may be full. Each virtio-blk disk takes one of some 26 free PCI slots, and clouds set
/// limits of their own near that.
const MANY_DISKS: usize = 20;
/// Words from the errors of Nova and libvirt for a server that can take no more disks.
const NO_ROOM: [&str; 3] = ["maximum allowed number of disk devices", "pci slot", "no free disk device names"];

/// Finds the view that expects a disk. OpenStack's comes first, since the others follow from it.
pub fn check(volume: &VolumeViews) -> Option<Finding> {
    // While Cinder is attaching or detaching it, the disk may rightly be missing.
    let is_settled = volume.cinder().is_none_or(|cinder| cinder.status == "in-use");
    if volume.in_cloud() == Presence::Present && is_settled {
        return Some(disk_missing(volume));
    }

    if volume.is_wanted_here() && volume.is_unknown_to_cinder() {
        return Some(not_found(volume));
    }

    let wanted = volume.cluster?;
    if wanted.is_listed || volume.attachment().is_some_and(|attachment| attachment.is_attached) {
        Some(stale_attachment(volume))
    } else {
        Some(not_attached(volume))
    }
}

fn disk_missing(volume: &VolumeViews) -> Finding {
    Finding::new(Kind::DiskMissing, format!("OpenStack says that {} is attached, and there is no disk", volume.title()))
        .with_fix(
            "look in `dmesg` for a failed hot-plug, and at any disk without a serial; if that does not explain it:",
        )
        .with_fix_steps(openstack::attach_again(volume))
}

/// The side at fault is the one that names the volume.
fn not_found(volume: &VolumeViews) -> Finding {
    let side = if volume.cluster.is_some() { Side::Kubernetes } else { Side::Node };
    Finding::new(Kind::VolumeNotFound, format!("Cinder does not know {}", volume.title()))
        .with_fix("check the ID, project and region; if it was deleted, only a backup brings it back")
        .blaming(side)
}

fn stale_attachment(volume: &VolumeViews) -> Finding {
    let message = format!("Kubernetes says that {} is attached, and there is no disk", volume.title());
    let finding = Finding::new(Kind::AttachmentStale, message);
    if volume.in_cloud() == Presence::Unknown {
        return finding.with_fix(ASK_THE_CLOUD).blaming(Side::Unknown);
    }

    match volume.attachment() {
        Some(attachment) => finding
            .with_fix(NOT_OURS)
            .with_fix(UNMOUNT_FIRST)
            .with_fix(format!("then have it attached anew, {AS_CLUSTER_ADMIN}:"))
            .with_fix(format!("kubectl delete volumeattachment {}", attachment.name)),
        None => finding.with_fix(NOT_OURS).with_fix("restart kube-controller-manager, which writes the Node's status"),
    }
}

fn not_attached(volume: &VolumeViews) -> Finding {
    let message = format!("a pod here wants {}, and no view shows it attached", volume.title());
    let mut finding = Finding::new(Kind::VolumeNotAttached, message);

    if let Some(cinder) = volume.cinder()
        && !matches!(cinder.status.as_str(), "available" | "in-use")
    {
        return finding
            .with_fix(MAY_BE_UNDER_WAY)
            .with_fix(format!("if it stays {}, ask the cloud's operator to reset its state", quoted(&cinder.status)))
            .blaming(Side::OpenStack);
    }

    if let Some(count) = disks_if_full(volume) {
        finding = finding
            .with_evidence(format!("node: it has {count} disks, and may have room for no more"))
            .with_fix("if the server is full, move a pod with a volume to another node")
            .with_fix(
                "then lower node-volume-attach-limit, 256 by default, in [BlockStorage] of Cinder CSI's cloud.conf",
            );
    }

    if volume.in_cloud() == Presence::Unknown {
        return finding
            .with_fix(MAY_BE_UNDER_WAY)
            .with_fix(ASK_THE_CLOUD)
            .with_fix(ATTACHER_LOG)
            .blaming(Side::Unknown);
    }
    finding.with_fix(NOT_OURS).with_fix(MAY_BE_UNDER_WAY).with_fix(ATTACHER_LOG)
}

/// The number of this node's disks, if that or the last attach's error suggests that the server can take no more.
fn disks_if_full(volume: &VolumeViews) -> Option<usize> {
    let count = volume.views.storage.as_ref().ok()?.disks.len();
    let error = volume.attachment().and_then(|attachment| attachment.error.as_deref()).unwrap_or_default();
    let says_so = NO_ROOM.iter().any(|words| error.to_lowercase().contains(words));

    (count >= MANY_DISKS || says_so).then_some(count)
}
