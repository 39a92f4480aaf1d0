//! novanode's own units, through which it has systemd do things later. It has no daemon.

use crate::state::lock::{Lock, LockName};
use crate::sys::Host;
use anyhow::Result;

/// Runs `boot` at start-up.
pub const SERVICE: &str = "novanode.service";

/// Has a unit compare the disks with the applied config. Each caller names an instance of its own, since a start is
/// lost on a unit that is already running.
pub fn start_event_unit(host: &Host, instance: &str) -> Result<()> {
    match host.systemd() {
        Some(systemd) => systemd.start(&format!("novanode-event@{instance}.service")),
        None => Ok(()),
    }
}

/// The same at a later second of uptime. The timer is named after that second, so to ask twice sets only one.
pub fn look_again_at(host: &Host, second: u64) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };
    // The timer of a second that has passed may have fired already, and would not again.
    let second = second.max(host.uptime().as_secs() + 1);

    log::debug!("looking again at {second} s of uptime");
    systemd.start(&format!("novanode-retry@{second}.timer"))
}

pub fn look_again_in(host: &Host, seconds: u64) -> Result<()> {
    look_again_at(host, host.uptime().as_secs() + seconds)
}

/// Whether any `boot` is running, by hand or as the service.
pub fn is_boot_running(host: &Host) -> Result<bool> {
    Ok(Lock::if_free(host, LockName::Boot)?.is_none())
}
