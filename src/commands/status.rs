//! `status`: the node at a glance. Its types are also the public JSON, which docs/status.md describes.

use super::Context;
use super::boot::apply_config;
use crate::config::applied::{self, AppliedConfig, Services};
use crate::config::{Flavor, Volume};
use crate::exit::Exit;
use crate::kubelet;
use crate::reason::{Class, Obstacle, Reason};
use crate::services::drop_in;
use crate::services::holds::{self, Cause, Hold};
use crate::services::snapshot::{Blocker, Need, Snapshot};
use crate::sort;
use crate::state::applied_config;
use crate::storage::status::{Assessment, Condition};
use crate::sys::Host;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Serialize)]
pub struct NodeStatus {
    pub ready: bool,
    pub instance: Option<Uuid>,
    pub config: Part,
    pub identity: Part,
    /// None unless the config in force asks for one.
    pub node_ip: Option<Part>,
    pub volumes: Vec<VolumeRow>,
    /// Only those that are held, or that run although their gate is shut.
    pub services: Vec<ServiceRow>,
    /// Every installed service that has a gate, open or shut.
    #[serde(skip)]
    pub gated_units: BTreeSet<String>,
}

/// One thing that keeps the node from being ready.
pub struct Problem<'a> {
    /// Such as "volume etcd".
    pub subject: String,
    pub reason: Reason,
    pub message: &'a str,
}

/// The state of one part of the node, and why.
#[derive(Debug, Serialize)]
pub struct Part {
    pub state: String,
    /// None while all is well.
    pub reason: Option<Reason>,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct VolumeRow {
    pub name: String,
    #[serde(flatten)]
    pub part: Part,
    pub devices: Vec<PathBuf>,
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct ServiceRow {
    pub unit: String,
    pub state: ServiceState,
    pub waiting_for: Vec<String>,
    /// Of the first of those.
    pub reason: Reason,
    pub message: String,
    /// Whether only this row says why. Otherwise that of the config, the identity or a volume does too.
    #[serde(skip)]
    pub has_own_cause: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ServiceState {
    Held,
    /// It started while its gate was open. novanode stops it only for a disk that is gone.
    Running,
}

impl NodeStatus {
    pub fn observe(context: &Context) -> Result<Self> {
        let host = &context.host;
        // A damaged record of the config in force shuts every gate, and is one of the things to report.
        let in_force = applied_config::in_force(host);
        let snapshot = Snapshot::with_config(host, in_force.as_ref().ok().cloned().flatten())?;
        let (config, waiting_config) = config_part(context, in_force)?;

        let identity = snapshot.identity().unwrap_or_else(|error| Err(Obstacle::of(&error)));
        let (gated_units, services) = service_rows(context, &snapshot)?;
        let mut status = Self {
            ready: false,
            instance: identity.as_ref().ok().map(|identity| identity.instance.uuid),
            config,
            identity: match &identity {
                Ok(identity) => {
                    Part::well("known", format!("{}, from {}", identity.instance.uuid, identity.describe_source()))
                }
                Err(obstacle) => Part::blocked(obstacle),
            },
            node_ip: node_ip_part(&snapshot, identity.is_ok()),
            volumes: volume_rows(host, &snapshot, waiting_config.as_ref()),
            services,
            gated_units,
        };

        status.ready = status.exit().is_none();
        Ok(status)
    }

    /// The config, the identity and the node IP, by what people call them.
    pub fn parts(&self) -> Vec<(&'static str, &Part)> {
        let mut parts = vec![("config", &self.config), ("identity", &self.identity)];

        parts.extend(self.node_ip.as_ref().map(|part| ("node IP", part)));
        parts
    }

    /// Each cause once, the worst first. Empty when all is ready.
    pub fn problems(&self) -> Vec<Problem<'_>> {
        let parts = self.parts().into_iter().map(|(name, part)| (name.to_owned(), part));
        let volumes = self.volumes.iter().map(|volume| (format!("volume {}", volume.name), &volume.part));

        let mut problems = Vec::new();
        for (subject, part) in parts.chain(volumes) {
            problems.extend(part.reason.map(|reason| Problem { subject, reason, message: &part.message }));
        }
        for service in &self.services {
            if service.has_own_cause || problems.iter().all(|problem| problem.reason != service.reason) {
                problems.push(Problem {
                    subject: service.unit.clone(),
                    reason: service.reason,
                    message: &service.message,
                });
            }
        }

        sort::sort_by_key(&mut problems, |problem| Reverse(exit_for(problem.reason)));
        problems
    }

    /// None when all is ready.
    pub fn exit(&self) -> Option<Exit> {
        Some(exit_for(self.problems().first()?.reason))
    }
}

fn exit_for(reason: Reason) -> Exit {
    match reason.class() {
        _ if reason.exit() == Exit::BadInput => Exit::BadInput,
        Class::Waiting | Class::Retrying => Exit::NotYet,
        Class::Refused | Class::Unmounted | Class::Broken => Exit::Refused,
    }
}

impl Part {
    fn well(state: &str, message: impl Into<String>) -> Self {
        Self { state: state.into(), reason: None, message: message.into() }
    }

    fn blocked(Obstacle { reason, message }: &Obstacle) -> Self {
        Self { state: reason.class().to_string(), reason: Some(*reason), message: message.clone() }
    }
}

/// How the config is, and the one that is still to be applied if none is in force.
fn config_part(
    context: &Context,
    in_force: Result<Option<Arc<AppliedConfig>>>,
) -> Result<(Part, Option<AppliedConfig>)> {
    let host = &context.host;
    let broken = |why: String| Part { state: "broken".into(), ..Part::blocked(&Reason::ConfigBroken.because(why)) };

    let offer = apply_config::read_offer(host, context.config_file.as_deref())?;
    let wanted = match applied::accept_observing(offer, || apply_config::observe(host))? {
        Ok(wanted) => Some(wanted),
        // Whoever may not read the files can still be told of the config in force.
        Err(_) if !context.is_root() && matches!(in_force, Ok(Some(_))) => None,
        Err(rejection) => return Ok((broken(rejection.why), None)),
    };

    let part = match (in_force, &wanted) {
        (Err(error), _) => broken(format!("{error:#}\n`novanode boot` writes it again")),
        (Ok(None), _) => {
            let obstacle =
                Reason::NoConfig.because("none has been applied since this machine started\nrun `novanode boot`");
            return Ok((Part::blocked(&obstacle), wanted));
        }
        (Ok(Some(active)), Some(wanted)) if differs(&active, wanted) && active.digest == wanted.digest => {
            Part::well("edited", "a change to a volume that is in use waits for the next reboot")
        }
        (Ok(Some(active)), Some(wanted)) if differs(&active, wanted) => {
            Part::well("edited", "the files differ from the config in force; `novanode boot` applies them")
        }
        (Ok(Some(_)), _) => Part::well("applied", ""),
    };
    Ok((part, None))
}

fn differs(active: &AppliedConfig, wanted: &AppliedConfig) -> bool {
    // The first release stored no digest.
    active.config.volumes != wanted.config.volumes || active.digest.is_some() && active.digest != wanted.digest
}

fn node_ip_part(snapshot: &Snapshot, has_identity: bool) -> Option<Part> {
    if snapshot.applied.as_ref()?.config.kubelet.node_ip.is_empty() {
        return None;
    }

    Some(match snapshot.node_ip() {
        Ok(Some(node_ip)) if !snapshot.has_own_node_ip(None) => Part::well("chosen", node_ip.to_string()),
        Ok(_) if has_identity => Part::well("overridden", "the kubelet has a node IP of your own"),
        Ok(_) => Part::blocked(&Reason::IdentityUnknown.because("it is chosen once the identity is known")),
        Err(obstacle) => Part::blocked(obstacle),
    })
}

fn volume_rows(host: &Host, snapshot: &Snapshot, waiting_config: Option<&AppliedConfig>) -> Vec<VolumeRow> {
    let Some(applied) = snapshot.applied.as_deref().or(waiting_config) else { return Vec::new() };
    let mut rows = Vec::new();

    for (name, volume) in &applied.config.volumes {
        let (part, devices) = match snapshot.volume(name) {
            Some(assessment) => describe_volume(host, volume, assessment),
            None => (Part::blocked(&Reason::NoConfig.because("its config has not been applied")), Vec::new()),
        };
        rows.push(VolumeRow { name: name.clone(), part, devices, paths: volume.paths().map(PathBuf::from).collect() });
    }
    rows
}

fn describe_volume(host: &Host, volume: &Volume, assessment: &Assessment) -> (Part, Vec<PathBuf>) {
    let mut devices = Vec::new();
    if let Some(disk) = assessment.status.as_ref().and_then(|status| status.disk())
        && assessment.sight.disk.is_some()
    {
        devices.push(disk.top(host).known_node(host));

        // Below a partition there is nothing that its name does not say.
        if disk.is_foreign || !disk.layers.is_empty() || !disk.other_members.is_empty() {
            devices.extend(disk.members().map(|member| member.block().known_node(host)));
            devices.dedup();
        }
    }

    match &assessment.condition {
        Condition::Mounted => (Part::well("mounted", ""), devices),
        Condition::NotReady(obstacle) => (Part::blocked(obstacle), devices),
        Condition::LinksOnly => match crate::storage::select::links::linked_device(host, &volume.selector) {
            Some(device) => (Part::well("linked", ""), vec![device]),
            // Nothing waits for it, so it has no reason and does not keep the node from being ready.
            None => (Part::well("waiting", "it is not attached; it is declared only for its links"), devices),
        },
    }
}

/// The gated services, and a row for each whose gate is shut.
fn service_rows(context: &Context, snapshot: &Snapshot) -> Result<(BTreeSet<String>, Vec<ServiceRow>)> {
    let host = &context.host;
    let holds: BTreeMap<String, Hold> = holds::all(host)?.into_iter().collect();

    let mut units = gated_units(host, snapshot)?;
    units.retain(|unit| snapshot.dependents.is_installed(unit));
    units.extend(holds.keys().cloned());

    let mut rows = Vec::new();
    for unit in &units {
        let blockers = blockers_of(context, snapshot, unit, holds.get(unit));
        let Some(first) = blockers.first() else { continue };

        rows.push(ServiceRow {
            unit: unit.clone(),
            state: ServiceState::Held,
            waiting_for: blockers.iter().map(|blocker| blocker.need.to_string()).collect(),
            reason: first.obstacle.reason,
            message: first.obstacle.message.clone(),
            has_own_cause: matches!(first.need, Need::KubeletSettings | Need::Path(_)),
        });
    }

    let shut: Vec<String> = rows.iter().map(|row| row.unit.clone()).collect();
    let states = host.systemd().and_then(|systemd| systemd.states(&shut).ok()).unwrap_or_default();
    for (row, state) in rows.iter_mut().zip(states) {
        if state.is_up() {
            row.state = ServiceState::Running;
        }
    }
    Ok((units, rows))
}

fn gated_units(host: &Host, snapshot: &Snapshot) -> Result<BTreeSet<String>> {
    let (gates, flavor) = match &snapshot.applied {
        Some(applied) => (applied.gates(&snapshot.dependents), applied.config.kubelet.flavor),
        None if drop_in::exist(host)? => (drop_in::installed_gates(host)?, Flavor::Auto),
        None => return Ok(BTreeSet::new()),
    };

    let mut units: BTreeSet<String> = gates.iter().map(|(unit, _)| unit.to_owned()).collect();
    units.extend(kubelet::gated_units(flavor).map(String::from));
    Ok(units)
}

fn blockers_of(context: &Context, snapshot: &Snapshot, unit: &str, hold: Option<&Hold>) -> Vec<Blocker> {
    let cause = hold.map(|hold| &hold.cause);
    if let Some(Cause::Requires { unit: required, .. }) = cause {
        let first = snapshot.foresee_gate(required).unwrap_or_default().into_iter().next();
        let blocker = first.map(|Blocker { obstacle, .. }| Blocker { need: Need::Unit(required.clone()), obstacle });
        return blocker.into_iter().collect();
    }

    // Only root may read the kubelet's settings.
    let found = if context.is_root() { foresee(snapshot, unit) } else { snapshot.blockers(unit) };
    match (found, cause) {
        (Ok(blockers), Some(Cause::GateError(error))) if blockers.is_empty() => {
            vec![Blocker { need: Need::KubeletSettings, obstacle: Reason::Failed.because(error) }]
        }
        (Ok(blockers), _) => blockers,
        (Err(error), _) => vec![Blocker { need: Need::Identity, obstacle: Obstacle::of(&error) }],
    }
}

/// What the gate would say now, and before that what no volume will change.
fn foresee(snapshot: &Snapshot, unit: &str) -> Result<Vec<Blocker>> {
    let mut blockers = snapshot.foresee_gate(unit)?;

    let waits_for_a_mount = blockers.iter().any(|blocker| matches!(blocker.need, Need::Volume(_) | Need::Path(_)));
    if waits_for_a_mount && let Some(clone) = snapshot.foresee_clone(unit) {
        blockers.insert(0, clone);
    }
    Ok(blockers)
}
