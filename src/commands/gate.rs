//! What a gated service runs before each start and after each stop.

use crate::exit::{Exit, stop};
use crate::identity::{self, CURRENT};
use crate::kubelet::{HandOff, Inheritance, Wanted};
use crate::reason::{Class, Reason};
use crate::services::holds::{self, Cause};
use crate::services::own_units::{self, SERVICE};
use crate::services::snapshot::{Blocker, Need, Snapshot};
use crate::services::{event_units, start_held};
use crate::state::lock::{Lock, LockName, with_files};
use crate::state::{applied_config, catalog};
use crate::step_report::log_if_failed;
use crate::storage::status::is_overdue;
use crate::sys::Host;
use crate::sys::systemd::Phase;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::time::{Duration, SystemTime};

/// How long a gate waits for work that is under way. It is well within systemd's default limit for a start, and short
/// enough that a node with a missing volume soon finishes booting.
const GRACE: Duration = Duration::from_secs(30);
/// How long a gate at start-up takes it that `boot` is coming. To ask systemd would only slow that down.
const TRUST: Duration = Duration::from_secs(3);
/// How often a waiting gate glances at novanode's files, and how often it takes a full look even if they are the same.
const GLANCE_INTERVAL: Duration = Duration::from_millis(25);
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// How patient a gate is with something that has yet to arrive.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// The service has not been held before, as at start-up.
    First,
    /// It has had its grace, and each further try should fail at once.
    Repeated,
}

/// The service's `ExecStartPre=`. It fails while the service must not run.
pub fn check(host: &Host, unit: &str) -> Result<()> {
    let start = match holds::of(host, unit).map(|hold| hold.cause) {
        Some(Cause::Gate | Cause::GateError(_)) => Start::Repeated,
        _ => Start::First,
    };
    // Before looking, so that a mount which finishes meanwhile cannot miss this unit.
    holds::mark(host, unit, Cause::Gate)?;

    let passed = wait_until_open(host, unit, start).and_then(|snapshot| hand_off(host, &snapshot, unit));
    if passed.is_err() {
        log_if_failed(holds::mark_those_that_fail_with(host, unit));
        return passed;
    }

    holds::clear(host, unit)?;
    start_held::start_those_that_required_it(host);
    Ok(())
}

fn wait_until_open<'a>(host: &'a Host, unit: &str, start: Start) -> Result<Snapshot<'a>> {
    let deadline = host.uptime() + GRACE;
    let is_start_up = start == Start::First && !applied_config::is_any_in_force(host);
    let mut ask_systemd_at = Some(host.uptime() + if is_start_up { TRUST } else { Duration::ZERO });
    let mut is_boot_expected = is_start_up;

    loop {
        // Both before the snapshot, so that what happens in between is either in it or brings the next.
        let files = last_changes(host);
        let is_boot_running = own_units::is_boot_running(host)?;
        let snapshot = Snapshot::take(host)?;
        let blockers = snapshot.blockers(unit)?;
        let needs_a_person = blockers.iter().find(|blocker| blocker.obstacle.reason.class().needs_a_person());
        let Some(worst) = needs_a_person.or(blockers.first()) else { return Ok(snapshot) };

        if is_boot_running {
            is_boot_expected = false;
            ask_systemd_at = None;
        } else if ask_systemd_at.take_if(|due| host.uptime() >= *due).is_some() {
            is_boot_expected = revive(host, &snapshot, &blockers).unwrap_or_else(|error| {
                log::warn!("{error:#}");
                false
            });
        }

        let is_patient = start == Start::First && (is_boot_running || is_boot_expected);
        let may_open_soon = blockers.iter().all(|blocker| match blocker.obstacle.reason {
            Reason::NotTried | Reason::Working => true,
            reason => is_patient && reason.class() == Class::Waiting,
        });
        if !may_open_soon || host.systemd().is_none() || host.uptime() >= deadline {
            // No event tells of a new address.
            if blockers.iter().any(|blocker| blocker.need == Need::NodeIp) {
                log_if_failed(own_units::look_again_soon(host));
            }
            stop!(NotYet, "holding {unit}: {}", worst.obstacle);
        }

        log::debug!("{unit} waits for its {}: {}", worst.need, worst.obstacle.reason);
        let next_look = host.uptime() + LOOK_INTERVAL;
        host.sleep(GLANCE_INTERVAL);
        while host.uptime() < next_look && last_changes(host) == files {
            host.sleep(GLANCE_INTERVAL);
        }
    }
}

/// When the identity, the config in force or a volume's status was last written.
fn last_changes(host: &Host) -> [Option<SystemTime>; 2] {
    [catalog::RUNTIME_DIR, catalog::STATUS_DIR].map(|dir| host.path(dir).metadata().ok()?.modified().ok())
}

/// Sets going again whatever a killed run has left undone, and returns whether a `boot` is about to run.
fn revive(host: &Host, snapshot: &Snapshot, blockers: &[Blocker]) -> Result<bool> {
    let Some(systemd) = host.systemd() else { return Ok(false) };

    let service = systemd.state(SERVICE)?;
    if service.has_job || service.phase == Phase::Running {
        return Ok(true);
    }
    if service.phase == Phase::Stopped && !CURRENT.exists(host) {
        log::debug!("nothing is looking for the identity, so {SERVICE} is started");
        systemd.start(SERVICE)?;
        return Ok(snapshot.applied.is_some());
    }

    for blocker in blockers {
        if let Need::Volume(name) = &blocker.need
            && snapshot.volume(name).is_some_and(|volume| is_overdue(volume.status.as_ref(), &volume.sight))
            && Lock::if_free(host, LockName::Volume(name))?.is_some()
        {
            log::debug!("nothing is at work on volume {name}, so a unit is started for it");
            event_units::start(host, &format!("gate{}", std::process::id()))?;
            break;
        }
    }
    Ok(false)
}

/// Gives a kubelet its provider ID, anew at each start, since installers and users write their settings after `boot`.
fn hand_off(host: &Host, snapshot: &Snapshot, unit: &str) -> Result<()> {
    let (Some(unit), Some(applied)) = (snapshot.kubelet_unit(unit), &snapshot.applied) else { return Ok(()) };
    let identity = snapshot.identity()??;
    let wanted = Wanted::new(&applied.config, &identity).with_node_ip(snapshot.node_ip_for(unit)?);
    snapshot.publish_node_ip()?;

    let _lock = Lock::exclusive(host, LockName::Kubelet)?;
    let Some(hand_off) = HandOff::observe(host, &wanted, unit)? else { return Ok(()) };
    if let Err(error) = hand_off.apply(&mut Writer::new(host, RunMode::Act), &identity, Inheritance::CheckAndRecord) {
        if Exit::of(&error) == Exit::Failed {
            log_if_failed(holds::mark(host, unit, Cause::GateError(format!("{error:#}"))));
        }
        return Err(error);
    }

    for warning in &hand_off.warnings {
        log::warn!("{warning}");
    }
    if !hand_off.reached {
        log::warn!("{}", hand_off.message);
    }
    log_if_failed(with_files(host, |writer| identity::save(writer, &identity)));
    Ok(())
}

/// The service's `ExecStopPost=`. `result` is systemd's word for how it ended.
pub fn note_stop(host: &Host, unit: &str, result: &str) -> Result<()> {
    if holds::of(host, unit).is_some_and(|hold| hold.cause == Cause::Gate) {
        match result {
            // A stop has ended its waiting gate. That leaves the unit failed, which must not pass for a held start.
            "signal" => holds::clear(host, unit)?,
            // Its own limit for a start is shorter than the gate's grace.
            "timeout" => holds::mark_those_that_fail_with(host, unit)?,
            _ => {}
        }
    }
    if holds::of(host, unit).is_some() {
        return Ok(());
    }

    // systemd can stop a service with the mount of a pulled disk before any other part of novanode has heard of that.
    let snapshot = Snapshot::take(host)?;
    for blocker in snapshot.missing_volumes(unit) {
        if let Need::Volume(name) = &blocker.need
            && snapshot.volume(name).is_some_and(|volume| volume.was_pulled())
        {
            holds::mark_for_pull(host, &[unit.to_owned()].into())?;
            break;
        }
    }
    Ok(())
}
