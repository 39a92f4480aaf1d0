//! The node's own account, from its files alone.

pub mod cloud_conf;
pub mod directories;
pub mod disks;
pub mod gcfg;
pub mod installation;
pub mod kubelet;

use super::finding::Kind;
use super::{Request, View, in_background};
use crate::config::{Config, Selector};
use crate::disk::VolumeId;
use crate::duration::Wait;
use crate::host::Host;
use crate::host::mounts::Mounts;
use crate::identity::Instance;
use crate::identity::survey::{self, Statement};
use crate::names::tags::Tags;
use crate::names::{Names, csi};
use crate::volume::attempt;
use anyhow::Result;
use cloud_conf::CloudConf;
use directories::Directory;
use disks::{Link, LocalDisk};
use installation::Installation;
use kubelet::Kubelet;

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
    let (own_host, config) = (host.clone(), request.config.clone());
    let storage = in_background(STORAGE_LIMIT, move || Storage::observe(&own_host, &config));
    let (own_host, search) = (host.clone(), request.search.clone());
    let statements = in_background(STORAGE_LIMIT, move || survey::take(&own_host, &search, IDENTITY_LIMIT));

    let mut gaps = Vec::new();
    if host.is_live() && !nix::unistd::geteuid().is_root() {
        gaps.push("what only root may read, such as the kubelet's CSI records; run it with sudo".into());
    }
    let kubelet = Kubelet::observe(host, &mut gaps);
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
    fn observe(host: &Host, config: &Config) -> Result<Self> {
        let (names, mounts, mut gaps) = (Names::gather(host, Some(config)), Mounts::read(host)?, Vec::new());
        let declared: Vec<Declared> = (config.volumes.iter())
            .map(|(name, volume)| Declared {
                name: name.clone(),
                selector: volume.selector.clone(),
                id: names.resolve(&volume.selector).ok(),
                grows: volume.grow,
                absence: attempt::absence(host, name, volume, &mounts),
            })
            .collect();
        let (disks, records) = (disks::read_all(host, &names, &mounts, &mut gaps)?, csi::records(host));
        let places = directories::of_csi(host, &records).chain(directories::of_config(host, config, &declared));
        let directories = places.map(|place| place.observe(host, &mounts, &disks, &mut gaps)).collect();
        Ok(Self { links: disks::links(host, &names)?, tags: names.tags, disks, records, declared, directories, gaps })
    }
}

/// The value, or a note of why there is none.
fn or_gap<T>(result: Result<T, impl Into<anyhow::Error>>, gaps: &mut Vec<String>) -> Option<T> {
    result.map_err(|error| gaps.push(format!("{:#}", error.into()))).ok()
}
