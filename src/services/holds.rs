//! The services that novanode has kept down, and why. It never starts any other.

use crate::state::catalog::{self, HOLDS_DIR};
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::sys::Host;
use crate::sys::systemd::{Phase, Systemd, UnitState};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The record of one service that is owed a start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub cause: Cause,
    /// Nanoseconds of uptime when it was made. It tells this hold from a later one with the same cause.
    since: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Its gate is running, or failed a start. If it is found stopped and not failed, an operator has stopped it since.
    Gate,
    /// The same, where the gate failed to write the kubelet's files, which no look ahead can foresee.
    GateError(String),
    /// It was stopped because its disk was pulled.
    DiskPulled { was_enabled: bool },
    /// It has no gate of its own in the way, but requires this unit, which was held.
    Requires { unit: String, was_enabled: bool },
    /// Its gate is open, and novanode has begun to start it.
    Starting,
}

fn file(unit: &str) -> StateFile<Hold> {
    StateFile::new(catalog::hold(unit))
}

pub fn of(host: &Host, unit: &str) -> Option<Hold> {
    let file = file(unit);

    // The first release wrote these words.
    let cause = match host.attribute(file.path())?.as_str() {
        "" => Cause::Gate,
        "stopped" => Cause::DiskPulled { was_enabled: false },
        "stopped while enabled" => Cause::DiskPulled { was_enabled: true },
        _ => return file.load_if_readable(host),
    };
    Some(Hold { cause, since: 0 })
}

/// Every hold, by its unit.
pub fn all(host: &Host) -> Result<Vec<(String, Hold)>> {
    let mut holds = Vec::new();

    // A name with a dot in front is a file that is being written.
    for unit in host.list(HOLDS_DIR)?.into_iter().filter(|name| !name.starts_with('.')) {
        if let Some(hold) = of(host, &unit) {
            holds.push((unit, hold));
        }
    }
    Ok(holds)
}

pub fn mark(host: &Host, unit: &str, cause: Cause) -> Result<()> {
    log::debug!("{unit} is on hold: {cause:?}");

    with_files(host, |writer| file(unit).save(writer, &Hold::new(host, cause)))?;
    Ok(())
}

pub fn clear(host: &Host, unit: &str) -> Result<()> {
    with_files(host, |writer| writer.remove(file(unit).path()))?;
    Ok(())
}

/// Changes the cause of a hold, and returns the new hold. None if the unit's gate has made or cleared one meanwhile.
pub fn change(host: &Host, unit: &str, old: &Hold, cause: Cause) -> Result<Option<Hold>> {
    with_files(host, |writer| {
        if of(host, unit).as_ref() != Some(old) {
            return Ok(None);
        }

        let new = Hold::new(host, cause);
        file(unit).save(writer, &new)?;
        Ok(Some(new))
    })
}

/// Clears a hold, unless the unit's gate has made another meanwhile.
pub fn settle(host: &Host, unit: &str, old: &Hold) -> Result<()> {
    with_files(host, |writer| {
        if of(host, unit).as_ref() == Some(old) {
            writer.remove(file(unit).path())?;
        }
        Ok(())
    })
}

impl Hold {
    fn new(host: &Host, cause: Cause) -> Self {
        Self { cause, since: host.uptime().as_nanos() as u64 }
    }
}

/// Holds the units whose start is about to fail because `unit`'s does. systemd never tries those again.
pub fn mark_those_that_fail_with(host: &Host, unit: &str) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };
    let failing = systemd.state(unit)?;

    for follower in followers(systemd, &failing)? {
        // One with `BindsTo=` and no order may be up already, and is then stopped.
        let is_stopped_with_it = follower.is_up() && failing.followed_by.contains(&follower.name);
        if follower.has_job && !follower.is_up() || is_stopped_with_it {
            mark(host, &follower.name, Cause::Requires { unit: unit.into(), was_enabled: follower.is_enabled })?;
        }
    }
    Ok(())
}

/// Holds those of `units` that are running, for a disk that was pulled, and the units that will stop with them.
/// Returns the former.
pub fn mark_for_pull(host: &Host, units: &BTreeSet<String>) -> Result<Vec<String>> {
    let Some(systemd) = host.systemd() else { return Ok(Vec::new()) };
    let mut running = systemd.states(&Vec::from_iter(units.iter().cloned()))?;
    // systemd may be stopping one already, with the mount.
    running.retain(|state| state.is_wanted() || state.phase == Phase::Stopping);

    for state in &running {
        mark(host, &state.name, Cause::DiskPulled { was_enabled: state.is_enabled })?;

        for follower in followers(systemd, state)? {
            if follower.is_wanted() && !units.contains(&follower.name) {
                mark(
                    host,
                    &follower.name,
                    Cause::Requires { unit: state.name.clone(), was_enabled: follower.is_enabled },
                )?;
            }
        }
    }
    Ok(running.into_iter().map(|state| state.name).collect())
}

/// The units that cannot run without this one, directly or through others.
fn followers(systemd: &dyn Systemd, unit: &UnitState) -> Result<Vec<UnitState>> {
    let mut seen = BTreeSet::from([unit.name.clone()]);
    let mut found = Vec::new();
    let mut nearest = vec![unit.clone()];

    while !nearest.is_empty() {
        let mut names: Vec<String> =
            nearest.iter().flat_map(|state| state.required_by.iter().chain(&state.followed_by)).cloned().collect();
        names.retain(|name| seen.insert(name.clone()));

        nearest = systemd.states(&names)?;
        found.extend(nearest.iter().cloned());
    }
    Ok(found)
}
