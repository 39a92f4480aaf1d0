//! Releases a volume for a detach, and clears up after one that was pulled.

use crate::config::Volumes;
use crate::done::Done;
use crate::exit::stop;
use crate::services::dependents;
use crate::services::holds;
use crate::storage::Target;
use crate::storage::block::device::{Device, number};
use crate::storage::mount::kernel;
use crate::storage::mount::openers;
use crate::storage::mount::protect;
use crate::storage::observe::csi_owner;
use crate::storage::select::Attached;
use crate::storage::staging_dir;
use crate::storage::status::{Attempt, Outcome};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::systemd::{Systemd, UnitState};
use crate::sys::write::Writer;
use crate::text::{joined, printable};
use anyhow::Result;
use std::collections::BTreeSet;

/// `name` need not be one of `volumes`. The caller holds its lock.
pub fn release(host: &Host, volumes: &Volumes, name: &str, attached: &Attached) -> Result<Done> {
    let disk = &attached.disk.block;
    let subject = format!("volume {name} ({})", disk.node().display());
    if let Some(owner) = csi_owner(host, attached) {
        stop!(
            Refused,
            "refusing to unmount {subject}: CSI has staged it ({owner})\nKubernetes releases it when its pod is gone"
        );
    }
    let (mounts, blocks) = (Mounts::read(host)?, disk.with_partitions(host));
    let ours: Vec<&Mount> = blocks.iter().flat_map(|block| block.mounts(host, &mounts)).collect();
    let places = printable(&joined(ours.iter().map(|mount| mount.target.display()), ", "));
    if !ours.is_empty() {
        let needing = volumes
            .get(name)
            .map(|volume| running(host, dependents::of(host, volume), UnitState::is_wanted))
            .transpose()?
            .unwrap_or_default()
            .join(" ");
        if !needing.is_empty() {
            stop!(
                Refused,
                "refusing to unmount {subject}: it is needed by {needing}\nfirst run `systemctl stop {needing}`"
            );
        }
        if let Some(inner) =
            mounts.iter().find(|mount| !ours.contains(mount) && ours.iter().any(|outer| mount.is_on(outer)))
        {
            stop!(
                Refused,
                "refusing to unmount {subject}: {} is mounted on it\nunmount that first",
                printable(&inner.target.to_string_lossy())
            );
        }
        if let Some(openers) =
            openers::find(host, true, |device, _| ours.iter().any(|mount| mount.device == number(device)))
        {
            stop!(Refused, "refusing to unmount {subject}: it is in use by {openers}\nstop that first");
        }
    }
    if !host.is_live() {
        let message = if ours.is_empty() {
            format!("{subject} is not mounted")
        } else {
            format!("would unmount {places}, but not under --root")
        };
        return Ok(Done::saying(message));
    }
    kernel::require_host_namespace()?;
    for mount in ours.iter().rev() {
        // One unmount can take a bind of it along.
        if Mounts::read(host)?.at(&mount.target).is_some_and(|still| still.device == mount.device) {
            kernel::unmount(&mount.target)?;
        }
    }
    if volumes.contains_key(name) {
        let (arrival, size) = (disk.arrival(host).unwrap_or_default(), disk.size(host));
        Attempt { disk: disk.sys().into(), arrival, device: String::new(), size, outcome: Outcome::Unmounted }
            .save(host, name)?;
        protect_again(host, volumes, name);
    }
    if Device::open(host, attached, None)?.is_claimed() {
        stop!(
            Refused,
            "{subject} is not mounted here, but a container, swap or another device still holds it\ndo not detach it yet"
        );
    }
    let state = if ours.is_empty() { "is not mounted".into() } else { format!("was unmounted from {places}") };
    Ok(Done {
        changed: !ours.is_empty(),
        message: format!("{subject} {state}, and can be detached"),
        ..Done::default()
    })
}

/// Stops what needed the volume and removes its dead mounts, with those of the volumes on it. The caller holds its lock.
pub fn clear_pulled(host: &Host, volumes: &Volumes, name: &str, attempt: &Attempt) -> Result<()> {
    let pulled = &volumes[name];
    let inner: Vec<&String> = volumes.keys().filter(|other| volumes[*other].is_inside(pulled)).collect();
    let needing =
        inner.iter().map(|other| &volumes[*other]).chain([pulled]).flat_map(|volume| dependents::of(host, volume));
    // One that systemd is stopping already must still find the record of the pull when it has stopped.
    let needing = running(host, needing.collect(), |state| state.is_wanted() || state.active == "deactivating")?;
    log::warn!(
        "volume {name} was detached while it was mounted; stopping: {}",
        if needing.is_empty() { "nothing".into() } else { needing.join(" ") }
    );
    if let Some(systemd) = Systemd::of(host).filter(|_| !needing.is_empty()) {
        needing.iter().try_for_each(|unit| holds::mark_stopped(host, unit))?;
        systemd.stop_and_wait(&needing)?;
    }
    let mounts = Mounts::read(host)?;
    let paths = Target::all(host, pulled).into_iter().map(|target| target.path).chain([staging_dir(host, name)]);
    for path in paths.filter(|path| mounts.at(path).is_some_and(|mount| mount.device == attempt.device)) {
        kernel::detach(&path)?;
    }
    for other in inner {
        // So that it counts as newly arrived when this one is back.
        if Attempt::load(host, other)
            .is_some_and(|attempt| attempt.outcome == Outcome::Mounted && attempt.is_still_attached(host))
        {
            Attempt::forget(host, other)?;
        }
    }
    protect_again(host, volumes, name);
    Attempt::forget(host, name)
}

/// For a volume that was already mounted when it was declared, this is the first chance.
fn protect_again(host: &Host, volumes: &Volumes, name: &str) {
    let protected = Writer::locked(host, false)
        .and_then(|(_lock, mut writer)| protect::protect_if_bare(&mut writer, volumes, name));
    protected.map(drop).unwrap_or_else(|error| log::warn!("{error:#}"));
}

fn running(host: &Host, units: BTreeSet<String>, counts: fn(&UnitState) -> bool) -> Result<Vec<String>> {
    let Some(systemd) = Systemd::of(host) else { return Ok(Vec::new()) };
    let states = units.into_iter().map(|unit| Ok((systemd.state(&unit)?, unit))).collect::<Result<Vec<_>>>()?;
    Ok(states.into_iter().filter(|(state, _)| counts(state)).map(|(_, unit)| unit).collect())
}
