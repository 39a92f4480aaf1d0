//! The node's own account, from its files alone.

pub mod cloud_conf;
pub mod directories;
pub mod disks;
pub mod installation;
pub mod kubelet;

use super::finding::Kind;
use super::{Request, View, in_background};
use crate::config::{Config, Selector};
use crate::duration::Wait;
use crate::identity::Instance;
use crate::identity::survey::{self, Statement};
use crate::storage::block::VolumeId;
use crate::storage::select::tags::Tags;
use crate::storage::select::{Names, csi};
use crate::storage::status;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use anyhow::Result;
use cloud_conf::CloudConf;
use directories::{Content, Directory};
use disks::{Link, LocalDisk};
use installation::Installation;
use kubelet::Kubelet;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const IDENTITY_LIMIT: Wait = Wait::seconds(3);
/// A disk that is stuck blocks whoever asks it for its serial, and that is just when people run this.
pub const STORAGE_LIMIT: Wait = Wait::seconds(4);

/// What needs no answer from a disk.
pub struct Setup {
    pub statements: Vec<Statement>,
    pub instance: Option<Instance>,
    pub kubelet: Kubelet,
    pub cloud_confs: Vec<CloudConf>,
    pub installation: Installation,
    /// What could not be looked at.
    pub gaps: Vec<String>,
}

pub struct Storage {
    pub disks: Vec<LocalDisk>,
    pub links: Vec<Link>,
    pub records: Vec<csi::Record>,
    /// The raw block volumes that a pod has been given.
    pub mapped: Vec<VolumeId>,
    pub declared: Vec<Declared>,
    pub tags: Tags,
    pub directories: Vec<Directory>,
    pub gaps: Vec<String>,
}

/// A volume in novanode's config.
pub struct Declared {
    pub name: String,
    pub selector: Selector,
    /// None while its tag leads nowhere.
    pub id: Option<VolumeId>,
    pub grows: bool,
    /// Why `boot` has not put it in place.
    pub absence: Option<String>,
}

pub fn observe(host: &Host, request: &Request) -> (Setup, View<Storage>) {
    let (own_host, search) = (host.clone(), request.search.clone());
    let statements = in_background(STORAGE_LIMIT, move || survey::take(&own_host, &search, IDENTITY_LIMIT));

    let mut gaps = Vec::new();
    if host.is_live() && !nix::unistd::geteuid().is_root() {
        gaps.push("what only root may read, such as the kubelet's CSI records; run it with sudo".into());
    }
    let kubelet = Kubelet::observe(host, &mut gaps);
    let (own_host, config, root_dirs) = (host.clone(), request.config.clone(), kubelet.root_dirs());
    let storage = in_background(STORAGE_LIMIT, move || Storage::observe(&own_host, &config, &root_dirs));
    let cloud_confs = cloud_conf::read_all(host, &request.config, &kubelet, &mut gaps);
    let installation = Installation::observe(host, &mut gaps);
    let statements = statements().unwrap_or_default();
    let instance = survey::believed(host, &statements);

    let storage = storage().unwrap_or_else(|| Err(anyhow::anyhow!("a disk gave no answer within {STORAGE_LIMIT}")));
    let storage = storage.map_err(|error| {
        let fix = "`dmesg` names a disk that is stuck; its backend or its compute host is then at fault";
        Box::new(
            Kind::NodeUnavailable.found("the node's disks were not checked", &[fix]).because([format!("{error:#}")]),
        )
    });
    (Setup { statements, instance, kubelet, cloud_confs, installation, gaps }, storage)
}

impl Storage {
    fn observe(host: &Host, config: &Config, root_dirs: &[PathBuf]) -> Result<Self> {
        let (names, mounts, mut gaps) = (Names::gather(host, Some(config)), Mounts::read(host)?, Vec::new());
        let declared: Vec<Declared> = (config.volumes.iter())
            .map(|(name, volume)| Declared {
                name: name.clone(),
                selector: volume.selector.clone(),
                id: names.resolve(&volume.selector).ok(),
                grows: volume.grow,
                absence: status::absence(host, name, volume, &mounts),
            })
            .collect();
        let disks = disks::read_all(host, &names, &mounts, &mut gaps)?;
        let records = csi::survey(host, root_dirs, &mut gaps);
        let places = directories::of_csi(host, &records).chain(directories::of_config(host, config, &declared));
        let directories = places.map(|place| place.observe(host, &mounts, &disks, &mut gaps)).collect();
        let (links, mapped) = (disks::links(host, &names)?, directories::mapped(host, &records, &mounts));
        Ok(Self { links, tags: names.tags, disks, records, mapped, declared, directories, gaps })
    }

    pub fn directories_of(&self, id: &VolumeId) -> impl Iterator<Item = &Directory> {
        self.directories.iter().filter(|dir| dir.place.volume.as_ref().is_some_and(|own| own.matches(id)))
    }

    /// A disk in use that gives no serial just now, and may well be this volume, which no other disk is.
    pub fn unidentified(&self, id: &VolumeId) -> Option<&LocalDisk> {
        // virtio shows a failed request as an empty serial, so a mount in the volume's place is the only sign.
        let is_in_its_place = |disk: &LocalDisk| {
            !disk.mounts.iter().any(|mount| mount.target == Path::new("/"))
                && self.directories_of(id).any(|dir| dir.content == Content::Mounted(Some(disk.device.clone())))
        };
        let is_linked = |disk: &LocalDisk| {
            self.links.iter().any(|link| link.claim.matches(id) && disk.nodes.contains(&link.target))
        };
        let mut silent =
            self.disks.iter().filter(|disk| disk.serial.text.is_empty() && disk.id.is_none() && disk.is_in_use());
        let found = silent.find(|disk| is_in_its_place(disk) || disk.is_serial_unreadable && is_linked(disk));
        found.filter(|_| !self.disks.iter().any(|disk| disk.is(id)))
    }

    /// A gap for each of those.
    pub fn unidentified_gaps(&self) -> impl Iterator<Item = String> {
        let places = self.directories.iter().filter_map(|dir| dir.place.volume.as_ref());
        let claims = places.chain(self.links.iter().map(|link| &link.claim));
        let devices: BTreeSet<&PathBuf> = claims.filter_map(|id| Some(&self.unidentified(id)?.device)).collect();
        let gap = |device: &PathBuf| {
            format!("which volume {} is: it is in use, and its serial could not be read", device.display())
        };
        devices.into_iter().map(gap)
    }
}

/// The value, or a note of why there is none.
fn or_gap<T>(result: Result<T, impl Into<anyhow::Error>>, gaps: &mut Vec<String>) -> Option<T> {
    result.map_err(|error| gaps.push(format!("{:#}", error.into()))).ok()
}
