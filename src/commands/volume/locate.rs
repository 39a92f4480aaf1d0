//! From a declared volume to its stack, with the checks that need the whole config.

use super::foreign;
use super::lookup::Lookup;
use crate::config::{Config, Volume};
use crate::reason::{Class, blocked};
use crate::step_report::StepReport;
use crate::storage::apply;
use crate::storage::block::{Block, VolumeId};
use crate::storage::grow;
use crate::storage::layer::Stack;
use crate::storage::mount::{DeclaredPaths, Target, parent};
use crate::storage::plan::{Past, Request, Tenure};
use crate::storage::status::{Assessment, Caller};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::RunMode;
use anyhow::Result;

/// Finds a declared volume's disks, and those of its layers that are open.
pub fn stack(host: &Host, config: &Config, lookup: &Lookup, name: &str, mode: RunMode) -> Result<Stack> {
    let volume = &config.volumes[name];
    let base = lookup.resolver.base_of(host, &config.volumes, name, volume)?;
    refuse_rivals(host, config, lookup, name, &base.id)?;
    require_a_size(host, base.first(), mode)?;

    Stack::find(host, base, volume)
}

/// Waits for a disk that has no size, and has the kernel ask for it again.
///
/// Several SCSI attaches at once can make the kernel's question fail, and it never repeats that by itself.
pub fn require_a_size(host: &Host, disk: &Block, mode: RunMode) -> Result<()> {
    if disk.size(host) == 0 && mode == RunMode::Act {
        grow::rescan(host, disk)?;
    }

    if disk.size(host) == 0 {
        blocked!(DiskNotReady, "{} has no size yet", disk.node().display());
    }
    Ok(())
}

/// Refuses the clashes that the config's own check cannot see: an ID and a tag that are one disk, and symlinks.
pub fn refuse_rivals(host: &Host, config: &Config, lookup: &Lookup, name: &str, id: &VolumeId) -> Result<()> {
    let volume = &config.volumes[name];
    if let Some(other) = lookup.claimants(id).find(|other| *other != name) {
        blocked!(ConfigConflict, "volumes {name} and {other} both claim the disk {id}");
    }

    // If a symlink has moved one of its own paths since the round began, it may have moved those of others too.
    let targets = Target::all(host, volume);
    let kept = lookup.paths(host, &config.volumes);
    let is_current = targets.iter().all(|own| kept.has(&own.path, name));
    let paths = if is_current { kept } else { &DeclaredPaths::resolve(host, &config.volumes) };

    for own in targets {
        for (path, other) in paths.meeting(&own.path) {
            let theirs = &config.volumes[other];
            if other != name && !volume.is_inside(theirs) && !theirs.is_inside(volume) {
                blocked!(
                    ConfigConflict,
                    "volumes {name} and {other} meet at {} through a symlink\nwrite their real paths in the config",
                    path.display()
                );
            }
        }
    }
    Ok(())
}

/// Waits for the declared volumes and the other mounts that this volume's paths lie below.
pub fn require_mounts_above(host: &Host, config: &Config, name: &str) -> Result<()> {
    let volume = &config.volumes[name];
    let mounts = Mounts::read(host)?;

    // Under `--root` no outer volume is ever mounted.
    for (outer_name, outer) in config.volumes.iter().filter(|(_, outer)| volume.is_inside(outer)) {
        if host.can_act() && Assessment::of(host, &mounts, outer_name, outer).obstacle().is_some() {
            blocked!(OuterVolumeNotReady, "its mount point is on volume {outer_name}, which is not mounted");
        }
    }

    require_parent(host, config, &Target::all(host, volume))
}

/// Waits for someone else's mount above these paths. One that is a declared volume's path is not someone else's.
pub fn require_parent(host: &Host, config: &Config, targets: &[Target]) -> Result<()> {
    let Some(missing) = parent::missing(host, &Mounts::read(host)?, targets)? else { return Ok(()) };

    if DeclaredPaths::resolve(host, &config.volumes).contains(&missing) {
        return Ok(());
    }
    Err(parent::wait_for(&missing).into())
}

/// What `boot` would do with a declared volume now. An outer volume is taken to be mounted first.
pub fn describe(host: &Host, config: &Config, lookup: &Lookup, name: &str, past: Past) -> Result<StepReport> {
    let volume = &config.volumes[name];
    let request = Request { name, volume, tenure: Tenure::Declared, past };
    refuse_if_broken(host, name, volume)?;
    if let Some(theirs) = foreign::find(host, config, lookup, name)? {
        return foreign::describe(host, request, &theirs);
    }

    let stack = stack(host, config, lookup, name, RunMode::DryRun)?;
    require_parent(host, config, &Target::all(host, volume))?;
    apply::describe(host, request, &stack, RunMode::DryRun)
}

/// How this caller's next try of a declared volume would treat its past.
pub fn past(host: &Host, name: &str, volume: &Volume, caller: Caller) -> Result<Past> {
    Ok(Assessment::of(host, &Mounts::read(host)?, name, volume).past(caller, volume.format))
}

/// A broken volume is in the mount table, so a plan would take it for one that is in place.
pub fn refuse_if_broken(host: &Host, name: &str, volume: &Volume) -> Result<()> {
    let now = Assessment::of(host, &Mounts::read(host)?, name, volume);

    match now.obstacle() {
        Some(obstacle) if obstacle.reason.class() == Class::Broken && !now.was_pulled() => Err(obstacle.clone().into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn symlinks_that_come_during_a_round_are_seen() {
        let (dir, host) = crate::testing::host_with(&[]);
        let text = b"volumes: {a: {tag: a, mount: /a}, b: {tag: b, mount: /b}}";
        let config = Config::from_document(Some(&crate::formats::yaml::parse("", text).unwrap())).unwrap();
        let lookup = Lookup::gather(&host, &config);
        let check = || refuse_rivals(&host, &config, &lookup, "a", &"c1de0001-4b6d-4f38-a".parse().unwrap());
        check().unwrap();

        for name in ["a", "b"] {
            symlink("/real", dir.path().join(name)).unwrap();
        }
        assert!(check().unwrap_err().to_string().contains("meet at /real"));
    }
}
