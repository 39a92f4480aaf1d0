//! The steps of `boot` for the volumes and their links.

use super::Run;
use super::apply_config::InForce;
use super::report::Step;
use crate::commands::volume::lifecycle::Lifecycle;
use crate::commands::volume::lookup::Lookup;
use crate::commands::volume::{locate, root, rounds};
use crate::config::{Config, Selector, Volume};
use crate::duration::Wait;
use crate::exit::Exit;
use crate::identity::{CURRENT, Search};
use crate::sort;
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::history::{MountHistory, Mounted};
use crate::storage::mount::Target;
use crate::storage::plan::Past;
use crate::storage::select::tags::Tags;
use crate::storage::select::{VolumeResolver, links};
use crate::storage::status::VolumeStatus;
use crate::sys::Host;
use crate::text::joined;
use anyhow::Result;

/// When in a `boot` a volume is tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    AtOnce,
    /// The mark on a local disk names the instance, so `local` finds nothing before the identity is known.
    AfterIdentity,
}

/// Waits for each volume whose turn it is, and mounts it.
pub fn mount(run: &Run, in_force: &InForce, search: &Search, turn: Turn) -> Vec<Step> {
    let config = &in_force.applied.config;
    let mut lifecycle =
        Lifecycle { accept_new: run.accept_new_volumes, ..Lifecycle::new(run.host, run.caller, search) };
    if turn == Turn::AfterIdentity && !CURRENT.exists(run.host) {
        lifecycle.wait = Some(Wait::NONE);
    }

    let is_local = |volume: &Volume| matches!(volume.selector, Selector::Local(_));
    let mut names = names(run, in_force);
    names.retain(|&name| {
        let volume = &config.volumes[name];
        let is_late =
            is_local(volume) || config.volumes.values().any(|outer| is_local(outer) && volume.is_inside(outer));
        is_late == (turn == Turn::AfterIdentity)
    });

    let mut steps = Vec::new();
    for (name, result) in rounds::advance_all(&lifecycle, config, &names) {
        steps.push(match result {
            Err(error) if Exit::of(&error) == Exit::NotYet && run.host.can_act() => {
                let mut waits = step(name, Err(error));
                waits.message += "\nit is mounted when it arrives";
                with_warning_of_other_data(run, waits, &config.volumes[name])
            }
            result if run.host.can_act() => step(name, result),
            result => step(name, result).but_skipped(),
        });
    }
    steps
}

/// The steps of both turns as one list, by the volumes' names.
pub fn conclude(run: &Run, in_force: &InForce, turns: [Vec<Step>; 2]) -> Vec<Step> {
    let mut steps: Vec<Step> = turns.into_iter().flatten().collect();
    sort::sort_by(&mut steps, |one, two| one.name.cmp(&two.name));

    if run.acts() && !run.accept_new_volumes.is_empty() {
        log_if_failed(remember_those_mounted(run.host, &in_force.applied.config));
    }
    add_deferred(steps, in_force)
}

/// A root filesystem that cannot grow still works, so that is only a warning, as for a volume.
pub fn grow_root(run: &Run) -> Step {
    let report = root::grow(run.host, run.mode).unwrap_or_else(|error| StepReport {
        warnings: vec![format!("{error:#}")],
        ..StepReport::saying("the root filesystem stays as it is")
    });

    Step::new("grow-root", Ok(report))
}

/// An acceptance may have started a damaged history afresh. The volumes that are mounted now go back into it, or the
/// next reboot would refuse those that are named by a tag.
fn remember_those_mounted(host: &Host, config: &Config) -> Result<()> {
    let instance = CURRENT.load(host)?.map(|identity| identity.instance.uuid);

    for (name, volume) in &config.volumes {
        let status = VolumeStatus::load(host, name, volume).filter(VolumeStatus::is_mounted);
        if let Some(id) = status.and_then(|status| status.disk()?.id.clone()) {
            MountHistory::remember(host, &Mounted::declared(volume, id, instance, Target::all(host, volume)))?;
        }
    }
    Ok(())
}

/// Says what would be done with each volume now, without waiting.
pub fn describe(run: &Run, in_force: &InForce, tags: &Tags) -> Vec<Step> {
    let config = &in_force.applied.config;
    let lookup = Lookup::new(config, VolumeResolver::with_tags(run.host, Some(config), tags.clone()));

    let mut steps = Vec::new();
    for name in names(run, in_force) {
        let is_accepted = run.accept_new_volumes.iter().any(|accepted| accepted == name);
        let past = if is_accepted {
            Ok(Past::Accepted)
        } else {
            locate::past(run.host, name, &config.volumes[name], run.caller)
        };

        steps.push(match past.and_then(|past| locate::describe(run.host, config, &lookup, name, past)) {
            Err(error) if Exit::of(&error) == Exit::NotYet => {
                let waits = step(name, Ok(StepReport::saying(format!("would wait: {error:#}")))).but_skipped();
                with_warning_of_other_data(run, waits, &config.volumes[name])
            }
            result => step(name, result),
        });
    }

    add_deferred(steps, in_force)
}

/// The volumes that this run sees to. A one-off config leaves the lasting one's gated, but does not wait for them.
fn names<'a>(run: &Run, in_force: &'a InForce) -> Vec<&'a str> {
    let mut names = in_force.applied.config.volumes_to_mount();

    if run.config_file.is_some()
        && let Some(read) = &in_force.read
    {
        names.retain(|name| read.volumes.contains_key(*name));
    }
    names
}

fn step(name: &str, result: Result<StepReport>) -> Step {
    Step::new(&format!("volume {name}"), result)
}

/// A volume that comes later is mounted with nobody looking, so the warning that its plan would give is given now.
fn with_warning_of_other_data(run: &Run, mut step: Step, volume: &Volume) -> Step {
    if let (Selector::Id(id), Ok(history)) = (&volume.selector, MountHistory::load(run.host)) {
        step.warnings.extend(history.warn_of_other_data(id, &Target::all(run.host, volume)));
    }
    step
}

/// Adds a step for each volume whose declared disk will not be at its declared paths before the next reboot.
fn add_deferred(mut steps: Vec<Step>, in_force: &InForce) -> Vec<Step> {
    let Some(read) = &in_force.read else { return steps };
    let active = &in_force.applied.config.volumes;

    for (name, wanted) in &read.volumes {
        if wanted.is_to_be_mounted() && !active.values().any(|mounted| provides(mounted, wanted)) {
            let why = "to make the change before a reboot, stop what uses the old mount, \
                       run `novanode volume unmount` for it, and run `novanode boot` again";
            let deferred = Step::deferred(&format!("volume {name}"), why);

            steps.retain(|other| other.name != deferred.name || other.exit.is_some());
            steps.push(deferred);
        }
    }
    steps
}

/// Whether `mounted` puts the same disk at all the paths that `wanted` asks for.
fn provides(mounted: &Volume, wanted: &Volume) -> bool {
    let has_the_mount = wanted.mount.is_none() || wanted.mount == mounted.mount;
    let has_the_binds =
        wanted.binds.iter().all(|(name, bind)| mounted.binds.get(name).is_some_and(|old| old.path == bind.path));

    wanted.selector.names_the_same_volume(&mounted.selector)
        && wanted.partition == mounted.partition
        && wanted.encryption.is_some() == mounted.encryption.is_some()
        && has_the_mount
        && has_the_binds
}

/// Records the whole volume IDs, and has udev add their links.
pub fn links(run: &Run, config: &Config, tags: Tags) -> Step {
    let mut outdated = Vec::new();

    let step = Step::writing("links", run, None, |writer| {
        outdated = links::refresh(writer, Some(config), tags, None)?;
        if outdated.is_empty() {
            return Ok(StepReport::saying("no volume needs a new link"));
        }

        let disks = joined(outdated.iter().map(|volume| volume.disk.block.node().display().to_string()), ", ");
        Ok(StepReport::changed(format!("new links for {disks}")))
    });

    if !run.mode.is_dry_run() {
        links::await_udev(run.host, &outdated);
    }
    if outdated.is_empty() { step.into_bookkeeping() } else { step }
}
