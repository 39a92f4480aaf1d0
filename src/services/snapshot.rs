//! The node's state at one moment, and what keeps each service from running. Gates, `status` and `doctor` all ask here.
//!
//! It takes no lock, uses no network, and waits for no disk.

use super::dependents::Dependents;
use super::node_env;
use crate::config::applied::{AppliedConfig, Services};
use crate::exit::Exit;
use crate::identity::{CURRENT, Identity, current_instance};
use crate::kubelet::{self, HandOff, Inheritance, Wanted};
use crate::node_ip::NodeIp;
use crate::reason::{Obstacle, Reason};
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::state::{applied_config, catalog};
use crate::storage::select::tags::Tags;
use crate::storage::status::Assessment;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::threads::with_time_limit;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Why the last search for the identity failed.
pub const IDENTITY_FAILURE: StateFile<Obstacle> = StateFile::new(catalog::IDENTITY_FAILURE);

/// The kubelet's files may be on a volume that has stalled.
const KUBELET_FILES_LIMIT: Duration = Duration::from_secs(5);

/// What a service can wait for.
#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Need {
    #[strum(to_string = "config")]
    Config,
    #[strum(to_string = "identity")]
    Identity,
    #[strum(to_string = "node IP")]
    NodeIp,
    #[strum(to_string = "volume {0}")]
    Volume(String),
    /// A path that keeps its gate while no volume in force has it.
    #[strum(to_string = "path {0}")]
    Path(String),
    /// The kubelet's own settings and credentials.
    #[strum(to_string = "kubelet settings")]
    KubeletSettings,
    /// Another unit, which is held.
    #[strum(to_string = "{0}")]
    Unit(String),
}

/// A need that is not met.
#[derive(Clone, Debug)]
pub struct Blocker {
    pub need: Need,
    pub obstacle: Obstacle,
}

pub struct Snapshot<'a> {
    host: &'a Host,
    /// None until a config has been applied since the kernel started.
    pub applied: Option<Arc<AppliedConfig>>,
    pub dependents: Dependents<'a>,
    pub mounts: Mounts,
    /// Each volume is looked at only when someone asks for it.
    volumes: BTreeMap<String, OnceCell<Assessment>>,
    /// Chosen once, so that a gate passes on the very address that it opened for.
    node_ip: OnceCell<Result<Option<NodeIp>, Obstacle>>,
}

impl<'a> Snapshot<'a> {
    pub fn take(host: &'a Host) -> Result<Self> {
        Self::with_config(host, applied_config::in_force(host)?)
    }

    /// The node as if this config were in force.
    pub fn with_config(host: &'a Host, applied: Option<Arc<AppliedConfig>>) -> Result<Self> {
        let names = applied.iter().flat_map(|applied| applied.config.volumes.keys());
        let volumes = names.map(|name| (name.clone(), OnceCell::new())).collect();

        let mounts = Mounts::read(host)?;
        Ok(Self { host, applied, dependents: Dependents::new(host), mounts, volumes, node_ip: OnceCell::new() })
    }

    /// How a declared volume is. None if the config in force has no such volume.
    pub fn volume(&self, name: &str) -> Option<&Assessment> {
        let volume = self.applied.as_ref()?.config.volumes.get(name)?;

        Some(self.volumes.get(name)?.get_or_init(|| Assessment::of(self.host, &self.mounts, name, volume)))
    }

    /// This boot's identity, or why there is none yet.
    pub fn identity(&self) -> Result<Result<Identity, Obstacle>> {
        if let Some(identity) = CURRENT.load(self.host)? {
            return Ok(Ok(identity));
        }

        let unknown = "this instance's identity is not known yet";
        Ok(Err(match IDENTITY_FAILURE.load_if_readable(self.host) {
            Some(Obstacle { reason, message }) => reason.because(format!("{unknown}: {message}")),
            None => Reason::IdentityUnknown.because(format!(
                "{unknown}\n`novanode boot` looks for it, and logs to `journalctl -u novanode` at start-up"
            )),
        }))
    }

    /// The node IP, or why the kubelet has to wait for one.
    ///
    /// None where there is nothing to wait for: the config asks for none, or the kubelet has one of the user's. None
    /// too while the identity is missing, which is then the thing to wait for.
    pub fn node_ip(&self) -> &Result<Option<NodeIp>, Obstacle> {
        self.node_ip.get_or_init(|| {
            let Some(applied) = self.applied.as_ref().filter(|applied| !applied.config.kubelet.node_ip.is_empty())
            else {
                return Ok(None);
            };
            let Some(instance) = current_instance(self.host) else { return Ok(None) };

            let chosen = NodeIp::choose(self.host, &applied.config, instance, &Tags::load(self.host));
            if chosen.is_err() && self.has_own_node_ip(None) { Ok(None) } else { chosen }
        })
    }

    /// The same for one kubelet, which may have a node IP of the user's where another that is installed has none.
    pub fn node_ip_for(&self, unit: &'static str) -> Result<Option<NodeIp>, Obstacle> {
        match self.node_ip() {
            Err(_) if self.has_own_node_ip(Some(unit)) => Ok(None),
            chosen => chosen.clone(),
        }
    }

    /// Whether the user gives a node IP to `only` that unit, or else to every kubelet that is installed.
    pub fn has_own_node_ip(&self, only: Option<&'static str>) -> bool {
        let Some(applied) = self.applied.clone() else { return false };

        let has_own = move |host: &Host| kubelet::has_own_node_ip(host, &applied.config, only);
        with_time_limit(self.host, "the kubelet's files", KUBELET_FILES_LIMIT, has_own) == Some(true)
    }

    /// Keeps the node IP, if there is one, and puts it in node.env.
    pub fn publish_node_ip(&self) -> Result<()> {
        let (Ok(Some(node_ip)), Some(applied)) = (self.node_ip(), &self.applied) else { return Ok(()) };
        let identity = self.identity()??;

        with_files(self.host, |writer| node_env::publish_node_ip(writer, &applied.config, &identity, node_ip))
    }

    /// Why the node is not ready, if it is not: it needs a config, its identity, its node IP and every declared volume.
    pub fn first_missing(&self) -> Result<Option<Obstacle>> {
        if self.applied.is_none() {
            return Ok(Some(no_config()));
        }
        if let Err(obstacle) = self.identity()? {
            return Ok(Some(obstacle));
        }
        if let Err(obstacle) = self.node_ip() {
            return Ok(Some(obstacle.clone()));
        }

        Ok(self.volumes.keys().find_map(|name| self.volume(name)?.obstacle().cloned()))
    }

    /// All that keeps a service from starting, except the kubelet's own settings.
    pub fn blockers(&self, unit: &str) -> Result<Vec<Blocker>> {
        if self.applied.is_none() {
            return Ok(vec![Blocker { need: Need::Config, obstacle: no_config() }]);
        }

        let mut blockers = self.missing_volumes(unit);
        let Some(unit) = self.kubelet_unit(unit) else { return Ok(blockers) };

        if let Err(obstacle) = self.identity()? {
            blockers.push(Blocker { need: Need::Identity, obstacle });
        } else if let Err(obstacle) = self.node_ip_for(unit) {
            blockers.push(Blocker { need: Need::NodeIp, obstacle });
        }
        Ok(blockers)
    }

    /// The same with the kubelet's settings, as a look ahead at what the gate would say.
    pub fn foresee_gate(&self, unit: &str) -> Result<Vec<Blocker>> {
        let blockers = self.blockers(unit)?;
        if !blockers.is_empty() {
            return Ok(blockers);
        }

        let obstacle = self.try_hand_off(unit)?;
        Ok(obstacle.map(|obstacle| Blocker { need: Need::KubeletSettings, obstacle }).into_iter().collect())
    }

    /// The refusal that a kubelet will meet once its volumes are mounted, if it has another instance's credentials.
    ///
    /// A clone waits for its original's volume. Whoever sees only that would take the volume from the original.
    pub fn foresee_clone(&self, unit: &str) -> Option<Blocker> {
        let (unit, applied) = (self.kubelet_unit(unit)?, self.applied.clone()?);
        let identity = self.identity().ok()?.ok()?;
        let awaited = self.awaited_paths(unit);

        let refusal = with_time_limit(self.host, "the kubelet's files", KUBELET_FILES_LIMIT, move |host| {
            let hand_off = HandOff::observe(host, &Wanted::new(&applied.config, &identity), unit).ok()??;
            if !hand_off.has_credentials_outside(host, &awaited) {
                return None;
            }
            hand_off.claim_credentials(&mut Writer::new(host, RunMode::DryRun), &identity, Inheritance::Check).err()
        })??;

        let is_refusal = Exit::of(&refusal) == Exit::Refused;
        is_refusal.then(|| Blocker { need: Need::KubeletSettings, obstacle: Reason::KubeletRefused.because(refusal) })
    }

    /// The paths at which a service is still waiting for a mount.
    pub fn awaited_paths(&self, unit: &str) -> Vec<PathBuf> {
        let Some(applied) = &self.applied else { return Vec::new() };
        let mut paths = Vec::new();

        for blocker in self.missing_volumes(unit) {
            match blocker.need {
                Need::Volume(name) => paths.extend(self.dependents.paths_of(&applied.config.volumes[&name])),
                Need::Path(path) => paths.push(path.into()),
                _ => {}
            }
        }
        paths
    }

    /// The volumes that a service needs and that are not ready.
    pub fn missing_volumes(&self, unit: &str) -> Vec<Blocker> {
        let Some(applied) = &self.applied else { return Vec::new() };
        let mut kept_paths: Vec<&Path> =
            applied.kept_gates.iter().filter(|(gated, _)| *gated == unit).map(|(_, path)| path).collect();
        let mut blockers = Vec::new();

        for (name, volume) in &applied.config.volumes {
            let paths: Vec<PathBuf> = if kept_paths.is_empty() { Vec::new() } else { self.dependents.paths_of(volume) };
            let has_a_kept_path = paths.iter().any(|path| kept_paths.contains(&path.as_path()));
            kept_paths.retain(|kept| !paths.iter().any(|path| path == kept));

            if (has_a_kept_path || self.dependents.needs(unit, volume))
                && let Some(obstacle) = self.volume(name).and_then(Assessment::obstacle)
            {
                blockers.push(Blocker { need: Need::Volume(name.clone()), obstacle: obstacle.clone() });
            }
        }

        blockers.extend(kept_paths.into_iter().map(displaced));
        blockers
    }

    /// The unit's name, if it runs a kubelet that gets its provider ID from novanode.
    pub fn kubelet_unit(&self, unit: &str) -> Option<&'static str> {
        kubelet::gated_units(self.applied.as_ref()?.config.kubelet.flavor).find(|gated| *gated == unit)
    }

    /// What a dry run of the kubelet's hand-off ends on.
    fn try_hand_off(&self, unit: &str) -> Result<Option<Obstacle>> {
        let (Some(unit), Some(applied)) = (self.kubelet_unit(unit), self.applied.clone()) else { return Ok(None) };
        let Ok(identity) = self.identity()? else { return Ok(None) };
        let node_ip = self.node_ip().clone().ok().flatten();

        let tried = with_time_limit(self.host, "the kubelet's files", KUBELET_FILES_LIMIT, move |host| {
            let wanted = Wanted::new(&applied.config, &identity).with_node_ip(node_ip);
            let Some(hand_off) = HandOff::observe(host, &wanted, unit)? else { return Ok(()) };
            hand_off.apply(&mut Writer::new(host, RunMode::DryRun), &identity, Inheritance::Check)
        });
        Ok(match tried {
            Some(Ok(())) => None,
            Some(Err(error)) if Exit::of(&error) == Exit::Refused => Some(Reason::KubeletRefused.because(error)),
            Some(Err(error)) => Some(Reason::Failed.because(error)),
            None => Some(Reason::Failed.because("the kubelet's files do not answer; their disk may have stalled")),
        })
    }
}

fn no_config() -> Obstacle {
    Reason::NoConfig.because(
        "no config has been applied since this machine started\n\
         `novanode boot` applies it, and `journalctl -u novanode` says why that has not happened",
    )
}

fn displaced(path: &Path) -> Blocker {
    let path = path.display().to_string();
    let obstacle = Reason::PathDisplaced.because(format!(
        "no volume is mounted at {path}, since the one declared for it clashes with a mounted volume or a --config file\n\
         run `novanode boot` without --config; if it says that the volume waits for the next reboot, reboot"
    ));

    Blocker { need: Need::Path(path), obstacle }
}
