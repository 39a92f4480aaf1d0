//! novanode's own units, through which it has systemd do things later. It has no daemon.

use crate::state::lock::{Lock, LockName};
use crate::sys::Host;
use anyhow::Result;

/// Runs `boot` at start-up.
pub const SERVICE: &str = "novanode.service";
const SECONDS_BETWEEN_ROUNDS: u64 = 10;

/// Has an event unit run at a later second of uptime. The timer is named after that second, so to ask twice sets only one.
pub fn look_again_at(host: &Host, second: u64) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };
    // The timer of a second that has passed may have fired already, and would not again.
    let second = second.max(host.uptime().as_secs() + 1);

    log::debug!("looking again at {second} s of uptime");
    systemd.start(&format!("novanode-retry@{second}.timer"))
}

/// The same in the next round, for work that has no time of its own.
pub fn look_again_soon(host: &Host) -> Result<()> {
    look_again_at(host, next_round(host))
}

/// The second of the next round. All who ask within one round share a timer, so runs that each ask for another look
/// cannot multiply.
pub fn next_round(host: &Host) -> u64 {
    (host.uptime().as_secs() + 1).next_multiple_of(SECONDS_BETWEEN_ROUNDS)
}

/// Whether any `boot` is running, by hand or as the service.
pub fn is_boot_running(host: &Host) -> Result<bool> {
    Ok(Lock::if_free(host, LockName::Boot)?.is_none())
}
