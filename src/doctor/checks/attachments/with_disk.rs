//! A volume whose disk is here: how far it has got on the way to its pod.
//!
//! The steps are: attached, listed in the Node's status, staged for the node, and published to the pod.

use super::{ATTACHER_LOG, MAY_BE_UNDER_WAY, NOT_OURS};
use crate::doctor::cluster::volumes::ClusterVolume;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::doctor::node::directories::{Content, is_of_pod, is_staging};
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::storage::select::csi::DRIVER;
use crate::sys::mounts::Mount;

/// The step that finds out why staging or publishing fails.
const PLUGIN_LOG: &str = "read the log of this node's Cinder CSI pod, and the pod's events";

/// Finds the step at which a volume that a pod wants has stopped.
pub fn check(volume: &VolumeViews) -> Option<Finding> {
    let wanted = volume.cluster?;
    if wanted.pods.is_empty() {
        return None;
    }

    // The kubelet stages a volume only once it is listed, but without the driver it never will either way.
    if !is_staged(volume, wanted) && (wanted.is_listed || !has_driver(volume)) {
        return Some(not_staged(volume, wanted));
    }

    if !wanted.is_listed {
        // If OpenStack has no attachment either, it is the disk that is out of place: see `attachment-disputed`.
        if volume.in_cloud() == Presence::Absent {
            return None;
        }
        return Some(not_recorded(volume));
    }

    if wanted.has_running_pod || wanted.is_raw_block {
        return None;
    }
    check_published(volume)
}

/// Whether Cinder CSI has registered on this node.
fn has_driver(volume: &VolumeViews) -> bool {
    volume.views.cluster.as_ref().is_ok_and(|cluster| cluster.csi_node_id.is_some())
}

/// Whether the node has taken the volume into use.
fn is_staged(volume: &VolumeViews, wanted: &ClusterVolume) -> bool {
    // A holder alone is no sign of that: multipathd, LVM and mdadm take a disk by themselves, and CSI then fails.
    let is_kubelets = |mount: &Mount| is_staging(&mount.target) || is_of_pod(&mount.target);
    for disk in &volume.disks {
        let is_held = disk.holders.lowest().is_some();
        if disk.mounts.iter().any(|mount| !is_held || is_kubelets(mount)) {
            return true;
        }
    }

    // A raw block volume is never mounted, so only its pod shows that it is in use.
    let is_mapped = volume.views.storage.as_ref().is_ok_and(|storage| storage.is_mapped(&volume.id));
    wanted.is_raw_block && (is_mapped || wanted.has_running_pod)
}

fn not_staged(volume: &VolumeViews, wanted: &ClusterVolume) -> Finding {
    let sign = match volume.directories().into_iter().find(|dir| dir.content != Content::Absent) {
        Some(dir) => format!("node: nothing is mounted at {}", dir.place.path.display()),
        None if wanted.is_raw_block => "node: its device is mapped to no pod".into(),
        None => "node: the kubelet has no staging directory for it".into(),
    };
    let message = format!("{} is attached and was never staged, so its pod has no directory for it", volume.title());
    let mut finding = Finding::new(Kind::VolumeNotStaged, message).with_evidence(sign);

    if let Some(disk) = volume.disk().filter(|_| !wanted.is_raw_block)
        && let Some(holder) = disk.holders.lowest()
    {
        finding = finding
            .with_fix(format!("Cinder CSI cannot mount a disk that {} holds", holder.title()))
            .with_fix_steps(disk.holders.way_out().lines());
    }

    if has_driver(volume) {
        finding = finding.with_fix(MAY_BE_UNDER_WAY).with_fix(PLUGIN_LOG);
    } else {
        finding = finding
            .with_evidence(format!("kubernetes: {DRIVER} is not registered on this node"))
            .with_fix(NOT_OURS)
            .with_fix("install Cinder CSI, and see that its node plugin runs here")
            .blaming(Side::Kubernetes);
    }

    if wanted.is_in_tree {
        finding =
            finding.with_evidence("kubernetes: it is an old `cinder:` volume, which only Cinder CSI serves since 1.26");
    }
    finding
}

fn not_recorded(volume: &VolumeViews) -> Finding {
    let title = volume.title();
    let message =
        format!("{title} is attached, but the Node's status does not list it, so the controller keeps attaching it");
    Finding::new(Kind::AttachmentNotRecorded, message)
        .with_fix(NOT_OURS)
        .with_fix(MAY_BE_UNDER_WAY)
        .with_fix(ATTACHER_LOG)
        .with_fix("if they show it attached, restart kube-controller-manager, which writes the Node's status")
}

/// Finds a staged volume that is mounted into no pod.
fn check_published(volume: &VolumeViews) -> Option<Finding> {
    let mut in_pods = volume.directories();
    in_pods.retain(|dir| is_of_pod(&dir.place.path));

    // The mount table still tells where a record is damaged.
    let is_bound = volume.disks.iter().flat_map(|disk| &disk.mounts).any(|mount| is_of_pod(&mount.target));
    if is_bound || in_pods.iter().any(|dir| !dir.is_bare()) {
        return None;
    }

    let sign = match in_pods.first() {
        Some(dir) => format!("node: nothing is mounted at {}", dir.place.path.display()),
        None => "node: the kubelet has no directory for it in any pod".into(),
    };
    let message = format!("{} is staged, but not mounted into its pod, which is not running", volume.title());
    Some(
        Finding::new(Kind::VolumeNotPublished, message)
            .with_evidence(sign)
            .with_fix(MAY_BE_UNDER_WAY)
            .with_fix(PLUGIN_LOG),
    )
}
