//! Starts what was held back, once it may run.

use crate::duration::Wait;
use crate::services::gate::check;
use crate::services::holds::{self, Hold};
use crate::services::ready;
use crate::sys::Host;
use crate::sys::systemd::Systemd;
use anyhow::Result;
use std::time::Duration;

/// Safe to call at any time. A failure is only logged: most services also retry by themselves.
pub fn release(host: &Host) {
    let Some(systemd) = Systemd::of(host) else { return };
    let warn = |error: anyhow::Error| log::warn!("{error:#}");
    for unit in holds::all(host).unwrap_or_default() {
        release_unit(host, &systemd, &unit).unwrap_or_else(warn);
    }
    ready::announce(host, &systemd).unwrap_or_else(warn);
}

fn release_unit(host: &Host, systemd: &Systemd, unit: &str) -> Result<()> {
    if check(host, unit, true).is_err() {
        return Ok(());
    }
    // A gate that is running now may be about to fail on what it saw a moment ago.
    let deadline = Wait::seconds(10).start();
    let mut state = systemd.state(unit)?;
    while (state.sub == "start-pre" || state.active == "deactivating")
        && holds::of(host, unit).is_some()
        && !deadline.has_passed()
    {
        std::thread::sleep(Duration::from_millis(50));
        state = systemd.state(unit)?;
    }
    let Some(hold) = holds::of(host, unit) else { return Ok(()) };
    holds::clear(host, unit)?;
    if hold == (Hold::Stopped { was_enabled: true }) && !state.is_enabled {
        log::info!("leaving {unit} down, since it was disabled while its volume was away");
        Ok(())
    } else if state.active == "failed" || state.sub == "auto-restart" {
        log::info!("starting {unit}, which was held back");
        systemd.retry(unit)
    } else if hold != Hold::AtGate {
        log::info!("starting {unit}, which was stopped when its volume went away");
        systemd.start(unit)
    } else {
        Ok(())
    }
}
