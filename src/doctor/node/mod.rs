//! The node's own view, from its files alone. It has two parts, since a stuck disk must not hide everything else.

pub mod cloud_conf;
pub mod directories;
pub mod disks;
pub mod installation;
pub mod kubelet;
pub mod links;
mod storage;
mod swap;

pub use storage::{Declared, Storage};

use super::finding::{Finding, Kind};
use super::{Request, View};
use crate::config::{Config, Source};
use crate::duration::Wait;
use crate::identity::survey::{self, Statement};
use crate::identity::{Instance, Search};
use crate::sys::Host;
use crate::sys::background::Background;
use crate::uuid::Uuid;
use anyhow::Result;
use cloud_conf::CloudConf;
use installation::Installation;
use kubelet::Kubelet;

/// How long each source may take to say which instance this is.
const IDENTITY_LIMIT: Wait = Wait::seconds(3);
/// How long anything that asks a disk may take. One that is stuck blocks whoever asks it for its serial, and that is
/// just when people run doctor.
pub const STORAGE_LIMIT: Wait = Wait::seconds(4);

/// The part of the node's view that needs no answer from a disk.
pub struct Setup {
    /// What each source says of which instance this is.
    pub statements: Vec<Statement>,
    /// The instance that novanode would believe this to be.
    pub instance: Option<Instance>,
    pub kubelet: Kubelet,
    pub cloud_confs: Vec<CloudConf>,
    pub installation: Installation,
    /// What could not be looked at.
    pub gaps: Vec<String>,
}

impl Setup {
    /// Whether the root disk still has the saved identity of `other`, which is not this instance.
    pub fn is_clone_of(&self, other: &Uuid) -> bool {
        let mut saved = self.statements.iter().filter(|statement| statement.source == Source::Saved);
        saved.any(|statement| statement.said.as_ref().is_ok_and(|instance| instance.uuid == *other))
    }
}

/// Observes both parts. Whatever may hang runs in the background, side by side.
pub fn observe(host: &Host, request: &Request) -> (Setup, View<Storage>) {
    let asking_sources = start_identity_survey(host, &request.search);

    let mut gaps = Vec::new();
    if host.is_live() && !nix::unistd::geteuid().is_root() {
        gaps.push("what only root may read, such as the kubelet's CSI records; run it with sudo".into());
    }

    let kubelet = Kubelet::observe(host, &mut gaps);
    let reading_storage = start_storage_survey(host, &request.config, &kubelet);
    let cloud_confs = cloud_conf::read_all(host, &request.config, &kubelet, &mut gaps);
    let installation = Installation::observe(host, &mut gaps);

    let statements = asking_sources.wait().unwrap_or_default();
    let instance = survey::credible_instance(host, &statements);
    let storage = match reading_storage.wait() {
        Some(Ok(storage)) => Ok(storage),
        Some(Err(error)) => Err(unavailable(format!("{error:#}"))),
        None => Err(unavailable(format!("a disk gave no answer within {STORAGE_LIMIT}"))),
    };

    (Setup { statements, instance, kubelet, cloud_confs, installation, gaps }, storage)
}

/// Starts asking every source which instance this is. The config drive is a disk, so this may hang too.
fn start_identity_survey(host: &Host, search: &Search) -> Background<Vec<Statement>> {
    let host = host.clone();
    let search = search.clone();
    Background::start(STORAGE_LIMIT, move || survey::take(&host, &search, IDENTITY_LIMIT))
}

/// Starts reading the disks, links and directories.
fn start_storage_survey(host: &Host, config: &Config, kubelet: &Kubelet) -> Background<Result<Storage>> {
    let host = host.clone();
    let config = config.clone();
    // Those of k3s and RKE2 are not among the flags. If they cannot be read, `status` says so.
    let root_dirs = [kubelet.root_dirs(), crate::kubelet::root_dirs(&host).unwrap_or_default()].concat();
    Background::start(STORAGE_LIMIT, move || Storage::observe(&host, &config, &root_dirs))
}

/// The finding for disks that could not be read.
fn unavailable(why: String) -> Box<Finding> {
    let finding = Finding::new(Kind::NodeUnavailable, "the node's disks were not checked")
        .with_evidence(why)
        .with_fix("`dmesg` names a disk that is stuck; its backend or its compute host is then at fault");
    Box::new(finding)
}

/// The value in `result`. An error is added to `gaps` instead, so that the run goes on without it.
fn or_note_gap<T>(result: Result<T, impl Into<anyhow::Error>>, gaps: &mut Vec<String>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            gaps.push(format!("{:#}", error.into()));
            None
        }
    }
}
