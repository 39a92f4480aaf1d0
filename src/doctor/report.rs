//! The views and findings in their public form, which holds no secret and nothing that steers a terminal.

use super::Views;
use super::accounts::Accounts;
use super::api::without_user;
use super::finding::{Finding, Severity};
use super::node::Setup;
use super::node::cloud_conf::CloudConf;
use super::node::disks::LocalDisk;
use crate::cloud_config::keys;
use crate::config::CloudConfig;
use crate::identity::survey::Statement;
use crate::kubelet::Flags;
use crate::text::{joined, printable, size};
use serde::Serialize;
use serde_json::{Value, json};

const MASK: &str = "********";
const NOT_CHECKED: &str = "not checked";

#[derive(Serialize)]
pub struct Report {
    views: Value,
    volumes: Value,
    pub findings: Vec<Finding>,
    /// Each view's name, and a line on it.
    #[serde(skip)]
    pub overview: [[String; 2]; 3],
    /// Each volume's ID and name, and a few words from each view.
    #[serde(skip)]
    pub table: Vec<[String; 5]>,
}

impl Report {
    pub(super) fn new(views: &Views, volumes: &[Accounts], mut findings: Vec<Finding>) -> Self {
        for finding in &mut findings {
            finding.evidence.iter_mut().chain([&mut finding.message]).for_each(|text| *text = printable(text));
        }
        Self {
            views: all_printable(views_json(views)),
            volumes: all_printable(volumes.iter().map(volume_json).collect()),
            findings,
            overview: overview(views),
            table: volumes.iter().map(row).collect(),
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

fn all_printable(value: Value) -> Value {
    match value {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(all_printable).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, all_printable(value))).collect(),
        other => other,
    }
}

fn shown(path: &std::path::Path) -> String {
    path.display().to_string()
}

fn views_json(views: &Views) -> Value {
    let with_status = |failure: Option<&Finding>, fields: Value| -> Value {
        let status =
            [("checked".to_owned(), failure.is_none().into()), ("reason".into(), json!(failure.map(|why| why.id)))];
        status.into_iter().chain(fields.as_object().cloned().unwrap_or_default()).collect()
    };
    let mut node = setup_json(&views.setup);
    if let Ok(storage) = &views.storage {
        let links = |disk: &LocalDisk| {
            storage.links.iter().filter(|l| l.target == disk.device).map(|l| shown(&l.path)).collect()
        };
        node["disks"] = storage.disks.iter().map(|disk| disk_json(disk, links(disk))).collect();
    }
    let cluster = views.cluster.as_ref().map(|cluster| {
        json!({
            "kubeconfig": shown(&cluster.kubeconfig),
            "api_server": cluster.server,
            "node": cluster.node,
            "provider_id": cluster.provider_id,
            "uninitialized": cluster.is_uninitialized,
            "csi_node_id": cluster.csi_node_id,
        })
    });
    let cloud = views.cloud.as_ref().map(|cloud| {
        json!({
            "credentials_from": cloud.credentials,
            "region": cloud.region,
            "server_name": cloud.server_name,
            "server_status": cloud.server_status,
        })
    });
    json!({
        "node": with_status(views.storage.as_ref().err().map(Box::as_ref), node),
        "cluster": with_status(views.cluster.as_ref().err().map(Box::as_ref), cluster.unwrap_or_default()),
        "cloud": with_status(views.cloud.as_ref().err().map(Box::as_ref), cloud.unwrap_or_default()),
    })
}

fn setup_json(setup: &Setup) -> Value {
    let statement = |Statement { source, origin, said }: &Statement| {
        let (instance, error) = (said.as_ref().ok(), said.as_ref().err());
        let (uuid, name) = (instance.map(|own| &own.uuid), instance.map(|own| &own.name));
        json!({"source": source, "origin": origin, "uuid": uuid, "name": name, "error": error})
    };
    let Setup { kubelet, installation, .. } = setup;
    json!({
        "instance": setup.instance.as_ref().map(|instance| &instance.uuid),
        "identity_sources": setup.statements.iter().map(statement).collect::<Value>(),
        "kubelet": {"running": kubelet.running.is_some(), "arguments": kubelet.flags().map(masked_arguments)},
        "cloud_confs": setup.cloud_confs.iter().map(cloud_conf_json).collect::<Value>(),
        "rules_installed": installation.has_rules,
        "units_installed": installation.has_service,
    })
}

/// No kubelet flag is meant for a secret, except the headers for a manifest URL, but a wrapper's may be.
fn masked_arguments(flags: &Flags) -> Vec<String> {
    let is_secret = |word: &str| word.starts_with('-') && (CloudConfig::is_secret(word) || word.contains("header"));
    let mask = |(at, word): (usize, &String)| match (word.split_once('='), &flags.0[..at]) {
        (_, [.., flag]) if is_secret(flag) && !flag.contains('=') && !word.starts_with("--") => MASK.into(),
        (Some((name, _)), _) if is_secret(name) || !name.starts_with('-') && CloudConfig::is_secret(name) => {
            format!("{name}={MASK}")
        }
        _ => without_user(word),
    };
    flags.0.iter().enumerate().map(mask).collect()
}

/// Only the keys that the controllers know: any other may be a misspelt secret.
fn cloud_conf_json(conf: &CloudConf) -> Value {
    let known =
        conf.parsed.settings.iter().filter(|s| keys::look_up(&s.section, s.subsection.as_deref(), &s.key).is_ok());
    let settings = known.map(|setting| {
        // Two lines that ran together put a secret in the value of another key.
        let is_secret =
            |value: &str| CloudConfig::is_secret(&setting.key) || value.contains('=') && CloudConfig::is_secret(value);
        // A URL that is cut within its password has lost the `@` that marks it.
        let show = |value: &String| if setting.is_cut || is_secret(value) { MASK.into() } else { without_user(value) };
        let value = setting.value.as_ref().map(show);
        json!({"section": setting.section, "subsection": setting.subsection, "key": setting.key, "value": value})
    });
    json!({"path": shown(&conf.path), "settings": settings.collect::<Value>()})
}

fn disk_json(disk: &LocalDisk, links: Vec<String>) -> Value {
    json!({
        "device": shown(&disk.device),
        "bus": disk.serial.bus,
        "serial": disk.serial.text,
        "size": disk.size,
        "filesystem_size": disk.room.map(|room| room.filesystem),
        "links": links,
        "mounts": disk.mounts.iter().map(|mount| shown(&mount.target)).collect::<Value>(),
    })
}

/// A view's part is null if that view was not checked.
fn volume_json(volume: &Accounts) -> Value {
    let (cinder, attachment) = (volume.cinder(), volume.cluster.and_then(|wanted| wanted.attachment.as_ref()));
    json!({
        "id": volume.id,
        "name": volume.name(),
        "persistent_volume": volume.persistent_volume(),
        "node": volume.has_disk().map(|attached| json!({
            "attached": attached,
            "devices": volume.disks.iter().map(|disk| shown(&disk.device)).collect::<Value>(),
            "mounted": volume.disks.iter().any(|disk| !disk.mounts.is_empty()),
        })),
        "cluster": volume.views.cluster.is_ok().then(|| json!({
            "attached": volume.is_listed(),
            "pods": volume.pods(),
            "volume_attachment": attachment.map(|attachment| &attachment.name),
        })),
        "cloud": volume.is_attached_in_cloud().map(|attached| json!({
            "attached": attached,
            "status": cinder.map(|cinder| &cinder.status),
            "device": volume.cloud.and_then(|attached| attached.device.as_ref()),
            "availability_zone": cinder.and_then(|cinder| cinder.zone.as_ref()),
            "other_servers": cinder.map_or(&[][..], |cinder| &cinder.other_servers),
        })),
    })
}

fn overview(Views { setup, storage, cluster, cloud, .. }: &Views) -> [[String; 2]; 3] {
    let instance = setup.instance.as_ref().map_or("unknown instance".into(), |instance| {
        let agreeing = setup.statements.iter().filter(|s| s.said.as_ref().is_ok_and(|said| said.uuid == instance.uuid));
        format!("instance {} (by {})", instance.uuid, joined(agreeing.map(|statement| statement.source), ", "))
    });
    let node = if storage.is_ok() { instance } else { format!("{instance}; disks {NOT_CHECKED}") };
    let cluster = cluster.as_ref().map(|cluster| format!("Node {} at {}", cluster.node, cluster.server));
    let cloud = cloud.as_ref().map(|cloud| {
        let [name, status] = [&cloud.server_name, &cloud.server_status].map(|text| text.as_deref().unwrap_or("?"));
        format!("server {name} ({status}) in {}, with credentials from {}", cloud.region, cloud.credentials)
    });
    [("node", Ok(node)), ("kubernetes", cluster), ("openstack", cloud)]
        .map(|(view, line)| [view.into(), line.unwrap_or_else(|why| format!("{NOT_CHECKED} ({})", why.id))])
}

fn row(volume: &Accounts) -> [String; 5] {
    let disk = |disk: &&LocalDisk| {
        let mounted = if disk.mounts.is_empty() { "not mounted" } else { "mounted" };
        format!("{} {}, {mounted}", disk.device.display(), size(disk.size))
    };
    let node = match volume.has_disk() {
        None => NOT_CHECKED.into(),
        Some(false) => "no disk".into(),
        Some(true) => joined(volume.disks.iter().map(disk), "; "),
    };
    let cluster = match (volume.is_listed(), volume.pods().is_empty()) {
        _ if volume.views.cluster.is_err() => NOT_CHECKED,
        (true, false) => "attached",
        (true, true) => "attached, no pod",
        (false, false) => "wanted, not attached",
        (false, true) => "",
    };
    let cloud = match volume.cinder() {
        _ if volume.views.cloud.is_err() => NOT_CHECKED.into(),
        None if volume.cloud.is_some() => "not found".into(),
        None => "not attached".into(),
        Some(cinder) => match (cinder.is_here, cinder.other_servers.is_empty()) {
            (true, true) => format!("{} here", cinder.status),
            (true, false) => format!("{} here and elsewhere", cinder.status),
            (false, false) => format!("{} elsewhere", cinder.status),
            (false, true) => cinder.status.clone(),
        },
    };
    let name = volume.name().or(volume.persistent_volume()).unwrap_or_default();
    [volume.id.to_string(), name.into(), node, cluster.into(), cloud]
}
