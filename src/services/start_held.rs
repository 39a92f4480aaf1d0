//! Starts what was held back, once it may run.
//!
//! A hold is cleared only after systemd has taken the start, so no kill or failure in between loses it. And a unit is
//! only ever started, never restarted, since systemd's own retry may have got there first.

use super::holds::{self, Cause, Hold};
use super::snapshot::{Need, Snapshot};
use super::{own_units, ready};
use crate::reason::Class;
use crate::step_report::log_if_failed;
use crate::sys::Host;
use crate::sys::systemd::{Phase, Systemd, UnitState};
use anyhow::{Result, bail};
use std::time::Duration;

/// How long to wait for a unit's running gate or its stop to end.
const SETTLE_LIMIT: Duration = Duration::from_secs(10);

/// Starts each held service whose gate is now open, and announces that the node is ready if it is. It is safe to call
/// at any time. What fails is logged, and tried again later.
pub fn start_what_may_run(host: &Host) {
    let Some(systemd) = host.systemd() else { return };

    // First, so that an address which comes a moment later is seen either below or at the next look.
    let mut results = vec![watch_for_the_node_ip(host)];
    for (unit, hold) in holds::all(host).unwrap_or_default() {
        if !matches!(hold.cause, Cause::Requires { .. }) {
            results.push(start_gated(host, systemd, &unit));
        }
    }
    results.push(start_followers(host));
    results.push(ready::announce(host));

    try_again_if_failed(host, results);
}

/// Starts the units that were held only because they require one that has now got past its gate.
pub fn start_those_that_required_it(host: &Host) {
    try_again_if_failed(host, vec![start_followers(host)]);
}

/// No event tells novanode of a new address, so while the node IP is missing a timer brings the next look.
fn watch_for_the_node_ip(host: &Host) -> Result<()> {
    if Snapshot::take(host)?.node_ip().is_err() { own_units::look_again_soon(host) } else { Ok(()) }
}

fn try_again_if_failed(host: &Host, results: Vec<Result<()>>) {
    if results.iter().any(Result::is_err) {
        log_if_failed(own_units::look_again_soon(host));
    }
    results.into_iter().for_each(log_if_failed);
}

fn start_gated(host: &Host, systemd: &dyn Systemd, unit: &str) -> Result<()> {
    if let Some(blocker) = Snapshot::take(host)?.foresee_gate(unit)?.first() {
        log::debug!("{unit} stays on hold for its {}: {}", blocker.need, blocker.obstacle.reason);
        // A volume has a timer of its own, and the kubelet's settings have none.
        if blocker.need == Need::KubeletSettings && blocker.obstacle.reason.class() == Class::Retrying {
            bail!("{unit} stays on hold: {}", blocker.obstacle);
        }
        return Ok(());
    }

    let state = settled_state(host, systemd, unit)?;
    let Some(hold) = holds::of(host, unit) else { return Ok(()) };
    match &hold.cause {
        Cause::Requires { .. } => Ok(()),
        _ if state.is_up() => holds::settle(host, unit, &hold),
        Cause::Gate | Cause::GateError(_) if state.phase == Phase::Stopped => {
            log::debug!("leaving {unit} down, since it was stopped after its gate had held it");
            holds::settle(host, unit, &hold)
        }
        Cause::DiskPulled { was_enabled: true } if !state.is_enabled => {
            log::info!("leaving {unit} down, since it was disabled while its volume was away");
            holds::settle(host, unit, &hold)
        }
        Cause::DiskPulled { .. } => start(host, systemd, &state, &hold, "which was stopped when its volume went away"),
        Cause::Gate | Cause::GateError(_) | Cause::Starting => {
            start(host, systemd, &state, &hold, "which was held back")
        }
    }
}

/// The unit's state once it is neither stopping nor in its gate, which may be about to fail on what it saw a moment ago.
fn settled_state(host: &Host, systemd: &dyn Systemd, unit: &str) -> Result<UnitState> {
    let deadline = host.uptime() + SETTLE_LIMIT;

    loop {
        let state = systemd.state(unit)?;
        if !matches!(state.phase, Phase::AtGate | Phase::Stopping) || holds::of(host, unit).is_none() {
            return Ok(state);
        }
        if host.uptime() >= deadline {
            bail!("{unit} is still starting or stopping, so it is looked at again later");
        }
        host.sleep(Duration::from_millis(50));
    }
}

fn start_followers(host: &Host) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };

    for (unit, hold) in holds::all(host)? {
        let Cause::Requires { unit: required, was_enabled } = &hold.cause else { continue };
        if holds::of(host, required).is_some() {
            continue;
        }

        let required_state = systemd.state(required)?;
        let state = systemd.state(&unit)?;
        if !required_state.is_wanted() && !required_state.has_job {
            log::debug!("leaving {unit} down, since to start it would start {required}, which was left down");
            holds::settle(host, &unit, &hold)?;
        } else if *was_enabled && !state.is_enabled {
            log::info!("leaving {unit} down, since it was disabled while {required} was held");
            holds::settle(host, &unit, &hold)?;
        } else {
            // systemd counts this as a start of the required unit too, while that waits to be restarted.
            if required_state.phase == Phase::AwaitingRestart {
                forget_recent_starts(systemd, required);
            }
            start(host, systemd, &state, &hold, &format!("which requires {required}"))?;
        }
    }
    Ok(())
}

fn start(host: &Host, systemd: &dyn Systemd, state: &UnitState, hold: &Hold, why: &str) -> Result<()> {
    let unit = &state.name;
    let mut hold = hold.clone();
    log::info!("starting {unit}, {why}");

    if state.phase == Phase::Failed {
        // Once its failure is forgotten, it looks as if an operator had stopped it. So the hold has to say otherwise.
        if matches!(hold.cause, Cause::Gate | Cause::GateError(_)) {
            let Some(changed) = holds::change(host, unit, &hold, Cause::Starting)? else { return Ok(()) };
            hold = changed;
        }
        systemd.reset_failed(unit)?;
    } else {
        forget_recent_starts(systemd, unit);
    }

    systemd.start(unit)?;
    holds::settle(host, unit, &hold)
}

/// Keeps a unit's start limit from refusing the next start. Held starts and novanode's own requests have used it up.
fn forget_recent_starts(systemd: &dyn Systemd, unit: &str) {
    // This fails for a unit that systemd has unloaded, and such a unit has no count.
    if let Err(error) = systemd.reset_failed(unit) {
        log::debug!("{error:#}");
    }
}
