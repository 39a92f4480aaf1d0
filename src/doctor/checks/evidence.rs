//! What each view says of one volume, in words. It is the evidence for every finding about an attachment.

use crate::doctor::cluster::volumes::Attachment;
use crate::doctor::node::directories::Content;
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::text::joined;

const NOT_CHECKED: &str = "not checked";
/// The most characters of a controller's error that are quoted.
const LONGEST_ERROR: usize = 600;

/// A line or more from each view, each starting with the view's name.
pub fn from_each_view(volume: &VolumeViews) -> Vec<String> {
    let mut lines = vec![format!("node: {}", node_says(volume))];
    // A mount outlives its disk.
    if volume.disks.is_empty() {
        for dir in volume.directories() {
            if matches!(dir.content, Content::Mounted(_)) {
                lines.push(format!("node: {} is still mounted", dir.place.path.display()));
            }
        }
    }

    lines.push(format!("kubernetes: {}", cluster_says(volume)));
    if let Some(attachment) = volume.attachment() {
        lines.push(format!("kubernetes: {}", attachment_says(attachment)));
        if let Some(error) = &attachment.error {
            let shortened: String = error.chars().take(LONGEST_ERROR).collect();
            lines.push(format!("kubernetes: last error: {shortened}"));
        }
    }

    lines.push(format!("openstack: {}", cloud_says(volume)));
    lines
}

fn node_says(volume: &VolumeViews) -> String {
    match volume.on_node() {
        Presence::Unknown => NOT_CHECKED.into(),
        Presence::Absent => format!("no disk has the serial {}", volume.id.short()),
        Presence::Present => joined(volume.disks.iter().map(|disk| disk_and_mount(disk)), "; "),
    }
}

fn disk_and_mount(disk: &NodeDisk) -> String {
    let device = disk.device.display();
    if let Some(held) = disk.holders.describe() {
        return held;
    }

    match disk.mounts.first() {
        Some(mount) => format!("the disk is {device}, mounted at {}", mount.target.display()),
        None if disk.is_swap => format!("the disk is {device}, in use as swap"),
        None => format!("the disk is {device}, not mounted"),
    }
}

fn cluster_says(volume: &VolumeViews) -> String {
    if volume.views.cluster.is_err() {
        return NOT_CHECKED.into();
    }

    let lists = if volume.is_listed() { "lists it" } else { "does not list it" };
    match volume.pods() {
        [] => format!("no pod here wants it, and the Node's status {lists}"),
        pods => format!("pod {} wants it, and the Node's status {lists}", pods.join(" and ")),
    }
}

fn attachment_says(attachment: &Attachment) -> String {
    let state = if attachment.is_attached { "attached" } else { "not attached" };
    let deleted = if attachment.is_being_deleted { ", and is being deleted" } else { "" };
    format!("its VolumeAttachment says {state}{deleted}")
}

fn cloud_says(volume: &VolumeViews) -> String {
    if volume.views.cloud.is_err() {
        return NOT_CHECKED.into();
    }

    let nova = if volume.is_attached_in_nova() { "has" } else { "does not have" };
    format!("Cinder {}, and Nova {nova} it here", cinder_says(volume))
}

/// The words that follow "Cinder".
fn cinder_says(volume: &VolumeViews) -> String {
    if volume.is_unknown_to_cinder() {
        return "has no such volume in this project".into();
    }
    if volume.views.cloud.as_ref().is_ok_and(|cloud| !cloud.has_cinder) {
        return "is not in the catalog".into();
    }
    let Some(cinder) = volume.cinder() else {
        return "cannot be asked without the whole ID".into();
    };

    let mut places = Vec::new();
    if cinder.here.is_some() {
        places.push(" on this server".to_owned());
    }
    for attachment in &cinder.elsewhere {
        places.push(format!(" on server {}", attachment.server));
    }
    for reservation in cinder.reservations.iter().filter(|reservation| !reservation.server.is_empty()) {
        places.push(format!(" for server {}", reservation.server));
    }
    format!("says {}{}", cinder.status, places.join(" and"))
}
