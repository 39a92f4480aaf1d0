//! Clears up after a disk that was detached under its mounts. This is the one case in which novanode stops a service.

use crate::config::Volumes;
use crate::config::applied::Services;
use crate::services::dependents::Dependents;
use crate::services::holds;
use crate::state::lock::{Lock, LockName};
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::layer::{self, When};
use crate::storage::mount::{DeclaredPaths, protect, unmount};
use crate::storage::status::{Assessment, VolumeStatus};
use crate::sys::Host;
use anyhow::Result;
use std::collections::BTreeSet;
use std::time::Duration;

/// How long to wait for a run that is at work on an inner volume. That has lost its mount point, so it soon fails.
const INNER_LOCK_LIMIT: Duration = Duration::from_secs(10);

/// Puts the running services of a pulled volume, and of the volumes on it, on hold. Returns those services.
pub fn hold_its_services(host: &Host, volumes: &Volumes, name: &str) -> Result<Vec<String>> {
    let dependents = Dependents::new(host);
    let pulled = &volumes[name];

    let mut units: BTreeSet<String> = dependents.needing(pulled);
    for inner in volumes.values().filter(|inner| inner.is_inside(pulled)) {
        units.extend(dependents.needing(inner));
    }

    units.retain(|unit| dependents.is_installed(unit));
    holds::mark_for_pull(host, &units)
}

/// Stops what needed the volume, and removes its dead mounts with those of the volumes on it. Somebody else's stack
/// stays as it is. The caller holds its lock. Its status goes last, so that a run which is killed here is made up for.
pub fn clear(host: &Host, volumes: &Volumes, name: &str, now: &Assessment) -> Result<()> {
    let running = hold_its_services(host, volumes, name)?;
    match host.systemd() {
        Some(systemd) if !running.is_empty() => {
            log::warn!("volume {name} was detached while it was mounted, so these are stopped: {}", running.join(" "));
            systemd.stop_and_wait(&running)?;
        }
        _ => log::warn!("volume {name} was detached while it was mounted"),
    }

    if let Some(disk) = now.status.as_ref().and_then(VolumeStatus::disk)
        && !disk.is_foreign
    {
        if !disk.has_number_passed_on(host) {
            unmount::remove_dead_mounts(host, name, &volumes[name], &disk.device)?;
        }
        // A container may keep them open for long. The next attach opens its own beside them, or waits for them.
        for own in disk.layers.iter().rev().filter(|own| own.is_still_there(host)) {
            log_if_failed(layer::close(host, &own.block(), When::OnceFree));
        }
    }
    forget_inner_mounts(host, volumes, name)?;

    // For a volume that was already mounted when it was declared, this is the first chance.
    let declared = DeclaredPaths::resolve(host, volumes);
    log_if_failed(protect::protect_if_bare(host, &volumes[name], &declared, &mut StepReport::default()));
    VolumeStatus::forget(host, name)
}

/// Makes the volumes that were mounted on this one count as new, and not as unmounted by hand.
fn forget_inner_mounts(host: &Host, volumes: &Volumes, outer: &str) -> Result<()> {
    for (name, volume) in volumes.iter().filter(|(_, inner)| inner.is_inside(&volumes[outer])) {
        let _lock = Lock::by(host, LockName::Volume(name), host.uptime() + INNER_LOCK_LIMIT)?;

        if let Some(status) = VolumeStatus::load(host, name, volume)
            && status.is_mounted()
            && status.disk().is_some_and(|disk| disk.is_still_attached(host))
        {
            VolumeStatus::forget(host, name)?;
        }
    }
    Ok(())
}
