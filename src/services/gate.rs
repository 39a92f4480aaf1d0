//! Gates: a quick check at each start of a service, which fails while the service must not run.
//!
//! A `Requires=` on one of our units would not be tried again later, and would pass on our restarts.

use crate::config::Config;
use crate::exit::stop;
use crate::identity::{self, CURRENT};
use crate::kubelet::{self, HandOff, Inheritance};
use crate::services::dependents;
use crate::services::holds::{self, Hold};
use crate::state::applied_config::ACTIVE;
use crate::state::lock::{Lock, LockName};
use crate::storage::status::{self, Attempt};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::systemd::Systemd;
use crate::sys::write::Writer;
use anyhow::Result;

pub const SERVICE: &str = "novanode.service";

/// The unit's `ExecStartPre=`.
pub fn pass(host: &Host, unit: &str) -> Result<()> {
    // Before looking, so that a `boot` that finishes meanwhile cannot miss this unit.
    holds::mark(host, unit, Hold::AtGate)?;
    let warnings = check(host, unit, false)
        .inspect_err(|_| keep_boot_going(host).unwrap_or_else(|error| log::warn!("{error:#}")))?;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    holds::clear(host, unit)
}

/// The unit's `ExecStopPost=`. Where fstab made the mount, systemd stops it for a pulled disk before our hook can.
pub fn note_stop(host: &Host, unit: &str) -> Result<()> {
    let volumes = ACTIVE.load(host)?.map(|config| config.volumes).unwrap_or_default();
    let was_pulled = |name: &str| Attempt::load(host, name).is_some_and(|attempt| attempt.was_pulled(host));
    if holds::of(host, unit).is_none()
        && volumes.iter().any(|(name, volume)| was_pulled(name) && dependents::of(host, volume).contains(unit))
    {
        holds::mark_stopped(host, unit)?;
    }
    Ok(())
}

/// Returns warnings.
pub fn check(host: &Host, unit: &str, dry_run: bool) -> Result<Vec<String>> {
    let see = "`journalctl -u novanode` says why";
    let Some(config) = ACTIVE.load(host)? else {
        stop!(NotYet, "holding {unit}: no config has been applied since this machine started; {see}")
    };
    if let Some(why) = missing_volume(host, &config, unit)? {
        stop!(NotYet, "holding {unit}: {why}");
    }
    let Some(unit) = kubelet::gated_units(config.kubelet.flavor).find(|gated| *gated == unit) else {
        return Ok(Vec::new());
    };
    let Some(identity) = CURRENT.load(host)? else {
        stop!(NotYet, "holding {unit}: this instance's identity is not known yet; {see}")
    };
    let (_lock, mut writer) = Writer::locked(host, dry_run)?;
    let Some(mut hand_off) = HandOff::observe(host, &config, &identity, unit)? else { return Ok(Vec::new()) };
    hand_off.apply(&mut writer, &identity, Inheritance::CheckAndRecord)?;
    hand_off.warnings.extend(identity::save(&mut writer, &identity).err().map(|error| format!("{error:#}")));
    hand_off.warnings.extend((!hand_off.reached).then_some(hand_off.message));
    Ok(hand_off.warnings)
}

/// Why one of the volumes that `unit` needs is not in place.
pub fn missing_volume(host: &Host, config: &Config, unit: &str) -> Result<Option<String>> {
    let mounts = Mounts::read(host)?;
    let mut needed = config.volumes.iter().filter(|(_, volume)| dependents::of(host, volume).contains(unit));
    Ok(needed.find_map(|(name, volume)| status::absence(host, name, volume, &mounts)))
}

/// After a `boot` that was killed, nothing would be looking for the identity.
fn keep_boot_going(host: &Host) -> Result<()> {
    let Some(systemd) = Systemd::of(host).filter(|_| !CURRENT.exists(host)) else { return Ok(()) };
    if Lock::if_free(host, LockName::Boot)?.is_some() && systemd.state(SERVICE)?.active == "inactive" {
        systemd.start(SERVICE)?;
    }
    Ok(())
}
