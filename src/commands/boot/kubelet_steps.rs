//! The last steps of `boot`: each kubelet gets its provider ID, and the identity is saved.

use super::Run;
use super::apply_config::InForce;
use super::identity_steps::Found;
use super::report::Step;
use crate::config::Flavor;
use crate::identity::{self, Identity, SAVED};
use crate::kubelet::{self, HandOff, Inheritance, Wanted};
use crate::node_ip::NodeIp;
use crate::services::snapshot::Snapshot;
use crate::state::lock::LockName;
use crate::step_report::StepReport;
use crate::sys::systemd::Phase;
use crate::sys::write::Writer;
use anyhow::Result;
use std::path::PathBuf;

const NAME: &str = "kubelet";

/// One step for each kubelet that is installed, and one for the saved identity.
pub fn hand_off(run: &Run, in_force: &InForce, found: Option<&Found>, node_ip: Option<NodeIp>) -> Vec<Step> {
    let Some(Found { identity, config, .. }) = found else {
        return vec![Step::skipped(NAME, "it is held until there is an identity")];
    };
    let lacks_node_ip = node_ip.is_none() && !config.kubelet.node_ip.is_empty();
    let wanted = Wanted::new(config, identity).with_node_ip(node_ip);

    let mut steps = Vec::new();
    // The saved identity may be all that shows whose credentials a kubelet holds, so it stays until those are checked.
    let mut are_credentials_checked = true;

    for unit in kubelet::gated_units(config.kubelet.flavor) {
        let step = match HandOff::observe(run.host, &wanted, unit) {
            Ok(None) => continue,
            Err(error) => Step::new(NAME, Err(error)),
            Ok(Some(hand_off)) => {
                let awaited = awaited_paths(run, in_force, unit);
                if awaited.is_empty() && lacks_node_ip && !kubelet::has_own_node_ip(run.host, config, Some(unit)) {
                    check_credentials(
                        run,
                        &hand_off,
                        identity,
                        format!("{unit} cannot start until it has its node IP; if it is running, it goes on"),
                    )
                } else if awaited.is_empty() {
                    hand_over(run, &hand_off, identity)
                } else if hand_off.has_credentials_outside(run.host, &awaited) {
                    // Its config may be on one of those volumes, but a clone can be told already.
                    check_credentials(run, &hand_off, identity, held_for_volumes(unit))
                } else {
                    are_credentials_checked &= !hand_off.has_credentials();
                    let again = if run.accept_new_identity { "; give --accept-new-identity again then" } else { "" };
                    Step::skipped(NAME, format!("{}{again}", held_for_volumes(unit)))
                }
            }
        };

        are_credentials_checked &= step.exit.is_none();
        steps.push(step);
    }

    if steps.is_empty() {
        let why = match config.kubelet.flavor {
            Flavor::None => "novanode leaves it alone, since `kubelet.flavor` is none",
            _ => "none is installed yet; it gets its provider ID when it first starts",
        };
        steps.push(Step::skipped(NAME, why));
    }

    let is_saved_already =
        matches!(SAVED.load(run.host), Ok(Some(saved)) if saved.instance.uuid == identity.instance.uuid);
    if are_credentials_checked || is_saved_already {
        let saved = Step::writing("state", run, Some(LockName::Files), |writer| {
            identity::save(writer, identity)?;
            Ok(StepReport::saying("the identity is saved, in case the cloud does not answer at a later boot"))
        });
        steps.push(saved.into_bookkeeping());
    }
    steps
}

/// Where the unit is still waiting for a mount.
fn awaited_paths(run: &Run, in_force: &InForce, unit: &str) -> Vec<PathBuf> {
    // Under `--root` no volume is ever mounted, and the hand-off is shown all the same.
    if !run.host.can_act() {
        return Vec::new();
    }

    match Snapshot::with_config(run.host, Some(in_force.applied.clone().into())) {
        Ok(snapshot) => snapshot.awaited_paths(unit),
        // Without the mount table, it could be anywhere.
        Err(_) => vec!["/".into()],
    }
}

fn held_for_volumes(unit: &str) -> String {
    format!("{unit} cannot start until its volumes are mounted; if it is running, it goes on")
}

fn inheritance(run: &Run) -> Inheritance {
    if run.accept_new_identity { Inheritance::Accept } else { Inheritance::Check }
}

/// The step for a kubelet that is held for another reason, which `why_held` gives.
fn check_credentials(run: &Run, hand_off: &HandOff, identity: &Identity, why_held: String) -> Step {
    let step = Step::writing(NAME, run, Some(LockName::Kubelet), |writer| {
        hand_off.claim_credentials(writer, identity, inheritance(run))?;
        Ok(StepReport::saying(why_held))
    });
    step.but_skipped()
}

fn hand_over(run: &Run, hand_off: &HandOff, identity: &Identity) -> Step {
    let step = Step::writing(NAME, run, Some(LockName::Kubelet), |writer| apply(run, writer, hand_off, identity));
    if hand_off.reached { step } else { step.but_skipped() }
}

fn apply(run: &Run, writer: &mut Writer, hand_off: &HandOff, identity: &Identity) -> Result<StepReport> {
    hand_off.apply(writer, identity, inheritance(run))?;
    let mut report = StepReport { warnings: hand_off.warnings_before_start(), ..StepReport::saying(&hand_off.message) };

    let Some(systemd) = run.host.systemd() else { return Ok(report) };
    let state = systemd.state(hand_off.unit)?;
    if state.phase != Phase::Running {
        return Ok(report);
    }

    if hand_off.running_kubelet_lacks_id(writer, state.main_pid) {
        report.warnings.push(format!(
            "{} is already running without the provider ID, and novanode restarts nothing\n\
             if it has not joined yet, restart it first; a Node that exists keeps the provider ID that it has",
            hand_off.unit
        ));
    }
    if let Some(node_ip) = hand_off.new_node_ip(writer) {
        report
            .warnings
            .push(format!("{} is running, and gets the node IP {node_ip} when it next starts", hand_off.unit));
    }
    Ok(report)
}
