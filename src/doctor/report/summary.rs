//! The cells of the two tables that a person sees first: one of the views, and one of the volumes.

use crate::doctor::Views;
use crate::doctor::cloud::Cloud;
use crate::doctor::finding::Finding;
use crate::doctor::node::Setup;
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::storage::select::local::Role;
use crate::text::{joined, size};

const NOT_CHECKED: &str = "not checked";

/// Each view's name, and a line on it.
pub fn overview(views: &Views) -> [[String; 2]; 3] {
    let node = match &views.storage {
        Ok(_) => instance_line(&views.setup),
        Err(_) => format!("{}; disks {NOT_CHECKED}", instance_line(&views.setup)),
    };
    let cluster = match &views.cluster {
        Ok(cluster) => format!("Node {} at {}", cluster.node, cluster.server),
        Err(why) => not_checked_line(why),
    };
    let cloud = match &views.cloud {
        Ok(cloud) => server_line(cloud),
        Err(why) => not_checked_line(why),
    };

    [["node".into(), node], ["kubernetes".into(), cluster], ["openstack".into(), cloud]]
}

/// Which instance this is, and the sources that say so.
fn instance_line(setup: &Setup) -> String {
    let Some(instance) = &setup.instance else {
        return "unknown instance".into();
    };

    let mut agreeing = Vec::new();
    for statement in &setup.statements {
        if statement.said.as_ref().is_ok_and(|said| said.uuid == instance.uuid) {
            agreeing.push(statement.source);
        }
    }
    format!("instance {} (by {})", instance.uuid, joined(agreeing, ", "))
}

fn server_line(cloud: &Cloud) -> String {
    let name = cloud.server_name.as_deref().unwrap_or("?");
    let status = cloud.server_status.as_deref().unwrap_or("?");
    format!("server {name} ({status}) in {}, with credentials from {}", cloud.region, cloud.credentials_from)
}

fn not_checked_line(why: &Finding) -> String {
    format!("{NOT_CHECKED} ({})", why.id)
}

/// A volume's ID and name, and a few words from each view.
pub fn row(volume: &VolumeViews) -> [String; 5] {
    let name = volume.name().or(volume.persistent_volume()).unwrap_or_default();
    [volume.id.to_string(), name.into(), node_cell(volume), cluster_cell(volume).into(), cloud_cell(volume)]
}

/// The same for each local disk that could hold data. Neither Kubernetes nor Cinder knows of those.
pub fn local_rows(views: &Views) -> Vec<[String; 5]> {
    let Ok(storage) = &views.storage else { return Vec::new() };

    let mut rows = Vec::new();
    for disk in &storage.disks {
        if let Some(named) = storage.as_local(disk).filter(|named| named.local.role == Role::Data) {
            let name = named.volume.clone().unwrap_or_default();
            rows.push(["local disk".into(), name, disk_words(disk), String::new(), String::new()]);
        }
    }
    rows
}

fn node_cell(volume: &VolumeViews) -> String {
    match volume.on_node() {
        Presence::Unknown => NOT_CHECKED.into(),
        Presence::Absent => "no disk".into(),
        Presence::Present => joined(volume.disks.iter().map(|disk| disk_words(disk)), "; "),
    }
}

fn disk_words(disk: &NodeDisk) -> String {
    let state = match (disk.holders.lowest(), disk.mounts.is_empty()) {
        (Some(holder), true) => format!("held by {}", holder.title()),
        (Some(holder), false) => format!("mounted, held by {}", holder.title()),
        (None, false) => "mounted".into(),
        (None, true) if disk.is_swap => "swap".into(),
        (None, true) => "not mounted".into(),
    };
    format!("{} {}, {state}", disk.device.display(), size(disk.size))
}

fn cluster_cell(volume: &VolumeViews) -> &'static str {
    if volume.views.cluster.is_err() {
        return NOT_CHECKED;
    }

    let is_wanted = !volume.pods().is_empty();
    match (volume.is_listed(), is_wanted) {
        (true, true) => "attached",
        (true, false) => "attached, no pod",
        (false, true) => "wanted, not attached",
        (false, false) => "",
    }
}

fn cloud_cell(volume: &VolumeViews) -> String {
    if volume.views.cloud.is_err() {
        return NOT_CHECKED.into();
    }
    if volume.is_unknown_to_cinder() {
        return "not found".into();
    }
    let Some(cinder) = volume.cinder() else {
        return if volume.is_attached_in_nova() { "attached" } else { "not attached" }.into();
    };

    let is_elsewhere = !cinder.elsewhere.is_empty();
    match (cinder.here.is_some(), is_elsewhere) {
        (true, false) => format!("{} here", cinder.status),
        (true, true) => format!("{} here and elsewhere", cinder.status),
        (false, true) => format!("{} elsewhere", cinder.status),
        (false, false) => cinder.status.clone(),
    }
}
