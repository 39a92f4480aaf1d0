//! Brings together what each view says of one volume.

use super::cloud::{CinderVolume, CloudVolume};
use super::cluster::Cluster;
use super::cluster::volumes::ClusterVolume;
use super::node::directories::{Content, Directory};
use super::node::disks::LocalDisk;
use super::node::{Declared, Storage};
use super::{View, Views};
use crate::config::Selector;
use crate::exit::stop;
use crate::storage::block::VolumeId;
use crate::storage::select::csi::{self, Record};
use crate::text::{joined, quoted};
use anyhow::Result;
use std::collections::BTreeSet;

pub struct Accounts<'a> {
    pub views: &'a Views,
    pub id: VolumeId,
    pub declared: Option<&'a Declared>,
    pub record: Option<&'a Record>,
    pub disks: Vec<&'a LocalDisk>,
    pub cluster: Option<&'a ClusterVolume>,
    pub cloud: Option<&'a CloudVolume>,
}

pub fn known_ids(storage: &View<Storage>, cluster: &View<Cluster>, subject: Option<&str>) -> BTreeSet<VolumeId> {
    let mut ids: BTreeSet<VolumeId> = subject.and_then(|typed| typed.parse().ok()).into_iter().collect();
    if let Ok(storage) = storage {
        ids.extend(storage.disks.iter().filter_map(|disk| disk.id.clone()));
        ids.extend(storage.declared.iter().filter_map(|declared| declared.id.clone()));
        ids.extend(storage.records.iter().map(|record| record.id.clone().into()));
    }
    ids.extend(cluster.iter().flat_map(|cluster| &cluster.volumes).map(|volume| volume.id.clone()));
    ids
}

pub fn join(views: &Views, mut ids: BTreeSet<VolumeId>) -> Vec<Accounts<'_>> {
    let (storage, cluster, cloud) =
        (views.storage.as_ref().ok(), views.cluster.as_ref().ok(), views.cloud.as_ref().ok());
    ids.extend(cloud.iter().flat_map(|cloud| &cloud.volumes).map(|volume| volume.id.clone()));
    ids.extend(views.watched.iter().flatten().flat_map(|watched| watched.changes.keys()).cloned());
    let is_longest = |id: &&VolumeId| !ids.iter().any(|other| other > *id && other.matches(id));
    let accounts = |id: &VolumeId| Accounts {
        views,
        id: id.clone(),
        declared: storage
            .and_then(|node| node.declared.iter().find(|d| d.id.as_ref().is_some_and(|own| own.matches(id)))),
        record: storage.and_then(|node| csi::find(&node.records, id)),
        disks: storage.iter().flat_map(|node| &node.disks).filter(|disk| disk.is(id)).collect(),
        cluster: cluster.and_then(|cluster| cluster.volumes.iter().find(|volume| volume.id.matches(id))),
        cloud: cloud.and_then(|cloud| cloud.volumes.iter().find(|volume| volume.id.matches(id))),
    };
    ids.iter().filter(is_longest).map(accounts).collect()
}

pub fn select<'a>(mut all: Vec<Accounts<'a>>, typed: &str) -> Result<Accounts<'a>> {
    let is_meant = |volume: &Accounts| {
        let has_tag = |tag: &str| {
            let mut tags = volume.views.storage.iter().flat_map(|storage| storage.tags.of(&volume.id));
            tags.any(|own| own.as_str() == tag)
                || volume.declared.is_some_and(|d| matches!(&d.selector, Selector::Tag(own) if own.as_str() == tag))
        };
        [volume.name(), volume.persistent_volume()].contains(&Some(typed))
            || typed.parse().is_ok_and(|id| volume.id.matches(&id))
            || typed.strip_prefix("tag:").is_some_and(has_tag)
    };
    match all.iter().position(is_meant) {
        Some(at) => Ok(all.swap_remove(at)),
        None => stop!(
            NotYet,
            "no view that was checked knows a volume or PersistentVolume called {}\n\
             give its volume ID, or run `novanode doctor` alone to see them all",
            quoted(typed)
        ),
    }
}

impl Accounts<'_> {
    pub fn name(&self) -> Option<&str> {
        self.declared.map(|declared| declared.name.as_str())
    }

    pub fn persistent_volume(&self) -> Option<&str> {
        let by_cluster = self.cluster.and_then(|volume| volume.persistent_volume.as_deref());
        by_cluster.or_else(|| self.record?.persistent_volume.as_deref())
    }

    /// What a message calls it.
    pub fn title(&self) -> String {
        format!("volume {}", self.name().or(self.persistent_volume()).map_or_else(|| self.id.to_string(), Into::into))
    }

    pub fn pods(&self) -> &[String] {
        self.cluster.map_or(&[], |volume| &volume.pods)
    }

    pub fn cinder(&self) -> Option<&CinderVolume> {
        self.cloud?.cinder.as_ref()
    }

    pub fn is_listed(&self) -> bool {
        self.cluster.is_some_and(|volume| volume.is_listed)
    }

    pub fn directories(&self) -> impl Iterator<Item = &Directory> {
        self.views.storage.iter().flat_map(|storage| storage.directories_of(&self.id))
    }

    /// None while the node's disks are not checked, or the one that may be it gives no serial.
    pub fn has_disk(&self) -> Option<bool> {
        self.views.storage.as_ref().ok()?.unidentified(&self.id).is_none().then_some(!self.disks.is_empty())
    }

    /// Whether Nova or Cinder has it on this server. None while OpenStack is not checked.
    pub fn is_attached_in_cloud(&self) -> Option<bool> {
        let is_here = self.cloud.is_some_and(|volume| volume.is_on_server) || self.cinder().is_some_and(|c| c.is_here);
        self.views.cloud.is_ok().then_some(is_here)
    }

    /// A line or more from each view.
    pub fn evidence(&self) -> Vec<String> {
        let mut lines = vec![format!("node: {}", self.node_says())];
        // A mount outlives its disk.
        let mounted =
            self.directories().filter(|dir| self.disks.is_empty() && matches!(dir.content, Content::Mounted(_)));
        lines.extend(mounted.map(|dir| format!("node: {} is still mounted", dir.place.path.display())));
        lines.push(format!("kubernetes: {}", self.cluster_says()));
        if let Some(attachment) = self.cluster.and_then(|volume| volume.attachment.as_ref()) {
            let state = if attachment.is_attached { "attached" } else { "not attached" };
            let deleted = if attachment.is_being_deleted { ", and is being deleted" } else { "" };
            lines.push(format!("kubernetes: its VolumeAttachment says {state}{deleted}"));
            let shortened = |error: &String| error.chars().take(600).collect::<String>();
            lines.extend(attachment.error.iter().map(|error| format!("kubernetes: last error: {}", shortened(error))));
        }
        lines.push(format!("openstack: {}", self.cloud_says()));
        lines
    }

    fn node_says(&self) -> String {
        let disk = |disk: &&LocalDisk| match disk.mounts.first() {
            Some(mount) => format!("the disk is {}, mounted at {}", disk.device.display(), mount.target.display()),
            None => format!("the disk is {}, not mounted", disk.device.display()),
        };
        match self.has_disk() {
            None => "not checked".into(),
            Some(false) => format!("no disk has the serial {}", self.id.short()),
            Some(true) => joined(self.disks.iter().map(disk), "; "),
        }
    }

    fn cluster_says(&self) -> String {
        let lists = if self.is_listed() { "lists it" } else { "does not list it" };
        match self.pods() {
            _ if self.views.cluster.is_err() => "not checked".into(),
            [] => format!("no pod here wants it, and the Node's status {lists}"),
            pods => format!("pod {} wants it, and the Node's status {lists}", pods.join(" and ")),
        }
    }

    fn cloud_says(&self) -> String {
        let nova = if self.cloud.is_some_and(|volume| volume.is_on_server) { "has" } else { "does not have" };
        let cinder = match (self.cloud, self.cinder()) {
            _ if self.views.cloud.is_err() => return "not checked".into(),
            (None, _) => "cannot be asked without the whole ID".into(),
            (_, None) => "has no such volume in this project".into(),
            (_, Some(cinder)) => {
                let here = cinder.is_here.then(|| " on this server".to_owned());
                let servers = here.into_iter().chain(cinder.other_servers.iter().map(|id| format!(" on server {id}")));
                format!("says {}{}", cinder.status, joined(servers, " and"))
            }
        };
        format!("Cinder {cinder}, and Nova {nova} it here")
    }
}
