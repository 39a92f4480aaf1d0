//! The `views` and `volumes` of `doctor --json`. Their keys are public.

use super::masking;
use crate::cloud_config::keys;
use crate::doctor::cloud::Cloud;
use crate::doctor::cluster::Cluster;
use crate::doctor::node::cloud_conf::CloudConf;
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::node::{Setup, Storage};
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::doctor::{View, Views};
use crate::identity::survey::Statement;
use serde_json::{Map, Value, json};
use std::path::Path;

/// The three views. Each says first whether it was checked, and then what it saw.
pub fn views(views: &Views) -> Value {
    let mut node = status(&views.storage);
    append(&mut node, setup(&views.setup));
    if let Ok(storage) = &views.storage {
        let disks = storage.disks.iter().map(|own| disk(own, storage)).collect();
        node.insert("disks".into(), disks);
    }

    let mut cluster = status(&views.cluster);
    if let Ok(seen) = &views.cluster {
        append(&mut cluster, cluster_fields(seen));
    }

    let mut cloud = status(&views.cloud);
    if let Ok(seen) = &views.cloud {
        append(&mut cloud, cloud_fields(seen));
    }

    json!({"node": node, "cluster": cluster, "cloud": cloud})
}

/// Whether a view was checked, and if not, the ID of the finding that says why.
fn status<T>(view: &View<T>) -> Map<String, Value> {
    let reason = view.as_ref().err().map(|why| why.id);

    let mut fields = Map::new();
    append(&mut fields, json!({"checked": view.is_ok(), "reason": reason}));
    fields
}

/// Adds the fields of the object `more`.
fn append(fields: &mut Map<String, Value>, more: Value) {
    if let Value::Object(more) = more {
        fields.extend(more);
    }
}

/// A path as text. Serializing it as it is would fail where it is not UTF-8.
fn shown(path: &Path) -> String {
    path.display().to_string()
}

fn setup(setup: &Setup) -> Value {
    json!({
        "instance": setup.instance.as_ref().map(|instance| &instance.uuid),
        "identity_sources": setup.statements.iter().map(identity_source).collect::<Value>(),
        "kubelet": {
            "running": setup.kubelet.running.is_some(),
            "arguments": setup.kubelet.flags().map(masking::arguments),
        },
        "cloud_confs": setup.cloud_confs.iter().map(cloud_conf).collect::<Value>(),
        "rules_installed": setup.installation.has_rules,
        "units_installed": setup.installation.has_service,
    })
}

fn identity_source(statement: &Statement) -> Value {
    let instance = statement.said.as_ref().ok();
    json!({
        "source": statement.source,
        "origin": statement.origin,
        "uuid": instance.map(|instance| &instance.uuid),
        "name": instance.map(|instance| &instance.name),
        "error": statement.said.as_ref().err(),
    })
}

/// One cloud.conf, with only the keys that the controllers know: any other may be a misspelt secret.
fn cloud_conf(conf: &CloudConf) -> Value {
    let mut settings = Vec::new();
    for setting in &conf.parsed.settings {
        if keys::look_up(&setting.section, setting.subsection.as_deref(), &setting.key).is_ok() {
            settings.push(json!({
                "section": setting.section,
                "subsection": setting.subsection,
                "key": setting.key,
                "value": masking::value_of(setting),
            }));
        }
    }
    json!({"path": shown(&conf.path), "settings": settings})
}

fn disk(disk: &NodeDisk, storage: &Storage) -> Value {
    let links = storage.links.iter().filter(|link| link.target == disk.device);
    json!({
        "device": shown(&disk.device),
        "bus": disk.serial.bus,
        "serial": disk.serial.text,
        "size": disk.size,
        "filesystem_size": disk.measured.as_ref().map(|measured| measured.room.filesystem),
        "links": links.map(|link| shown(&link.path)).collect::<Value>(),
        "mounts": disk.mounts.iter().map(|mount| shown(&mount.target)).collect::<Value>(),
        "holders": disk.holders.rows(),
        "local": storage.as_local(disk).map(|named| json!({"role": named.local.role, "name": named.volume, "tag": named.tag})),
    })
}

fn cluster_fields(cluster: &Cluster) -> Value {
    json!({
        "kubeconfig": shown(&cluster.kubeconfig),
        "api_server": cluster.server,
        "node": cluster.node,
        "provider_id": cluster.provider_id,
        "uninitialized": cluster.is_uninitialized,
        "csi_node_id": cluster.csi_node_id,
    })
}

fn cloud_fields(cloud: &Cloud) -> Value {
    json!({
        "credentials_from": cloud.credentials_from,
        "region": cloud.region,
        "server_name": cloud.server_name,
        "server_status": cloud.server_status,
    })
}

/// One volume. A view's part is null if that view was not checked.
pub fn volume(volume: &VolumeViews) -> Value {
    json!({
        "id": volume.id,
        "name": volume.name(),
        "persistent_volume": volume.persistent_volume(),
        "node": volume_on_node(volume),
        "cluster": volume_in_cluster(volume),
        "cloud": volume_in_cloud(volume),
    })
}

fn volume_on_node(volume: &VolumeViews) -> Value {
    let presence = volume.on_node();
    if presence == Presence::Unknown {
        return Value::Null;
    }

    json!({
        "attached": presence == Presence::Present,
        "devices": volume.disks.iter().map(|disk| shown(&disk.device)).collect::<Value>(),
        "mounted": volume.disks.iter().any(|disk| !disk.mounts.is_empty()),
        "in_use": volume.disks.iter().any(|disk| disk.is_in_use()),
    })
}

fn volume_in_cluster(volume: &VolumeViews) -> Value {
    if volume.views.cluster.is_err() {
        return Value::Null;
    }

    json!({
        "attached": volume.is_listed(),
        "pods": volume.pods(),
        "volume_attachment": volume.attachment().map(|attachment| &attachment.name),
    })
}

fn volume_in_cloud(volume: &VolumeViews) -> Value {
    let presence = volume.in_cloud();
    if presence == Presence::Unknown {
        return Value::Null;
    }

    let cinder = volume.cinder();
    let elsewhere = cinder.map(|cinder| cinder.elsewhere.as_slice()).unwrap_or_default();
    json!({
        "attached": presence == Presence::Present,
        "status": cinder.map(|cinder| &cinder.status),
        "device": volume.nova_device(),
        "availability_zone": cinder.and_then(|cinder| cinder.zone.as_ref()),
        "other_servers": elsewhere.iter().map(|attachment| attachment.server.as_str()).collect::<Value>(),
    })
}
