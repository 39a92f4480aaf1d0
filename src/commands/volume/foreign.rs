//! A declared volume under somebody else's stack. It is checked and gated, and their own mount units do the rest.

use crate::config::{Config, Volume};
use crate::reason::{Obstacle, Reason};
use crate::step_report::StepReport;
use crate::storage::history::{MountHistory, Mounted};
use crate::storage::layer::foreign::{self, ForeignStack};
use crate::storage::mount::Target;
use crate::storage::mount::provider::Provider;
use crate::storage::select::VolumeResolver;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use anyhow::{Context, Result, bail};

/// None for a volume that is novanode's own to mount.
pub fn find(host: &Host, config: &Config, resolver: &VolumeResolver, name: &str) -> Result<Option<ForeignStack>> {
    let volume = &config.volumes[name];
    let mounts = Mounts::read(host)?;
    let Some(providers) = foreign::providers(host, &mounts, volume)? else { return Ok(None) };
    foreign::refuse_if_dead(host, &mounts, name, &providers)?;

    let base = match resolver.base_of(host, &config.volumes, name, volume) {
        Ok(base) => base,
        Err(error) if Obstacle::of(&error).reason != Reason::SeveralDisks => return Err(error),
        Err(error) => match resolver.paths_of_multipath(host, &volume.selector)? {
            Some(paths) => paths,
            // The paths of a multipath device come before the device does, and no event tells of that.
            None if providers.iter().any(Provider::names_a_stack) => {
                return Err(Reason::StackNotMounted
                    .because(format!("no multipath device has joined its disks: {error:#}"))
                    .into());
            }
            None => return Err(error),
        },
    };

    super::locate::refuse_rivals(host, config, resolver, name, &base.id)?;
    ForeignStack::observe(host, &base, volume, providers)
}

/// What `take_up` would do.
pub fn describe(name: &str, stack: &ForeignStack) -> Result<StepReport> {
    let place = stack.place();

    Ok(if stack.paths_to_start(name)?.is_empty() {
        StepReport::saying(format!("{place} is mounted, and rests on {}", stack.anchor.node().display()))
    } else {
        StepReport::changed(format!("would have systemd mount {place}"))
    })
}

/// Has systemd start the mount units whose devices are ready, as it would have at start-up had the disk been there.
/// Returns the stack once it is at all of its paths.
pub fn take_up(
    host: &Host,
    config: &Config,
    resolver: &VolumeResolver,
    name: &str,
    mut stack: ForeignStack,
) -> Result<(ForeignStack, StepReport)> {
    if !host.can_act() {
        let report = StepReport { changed: false, ..describe(name, &stack)? };
        return Ok((stack, report));
    }

    // A path may be a bind of another, and so be ready only after that.
    for round in 0..=stack.paths().count() {
        let paths = stack.paths_to_start(name)?;
        if paths.is_empty() {
            let mut report = StepReport { changed: round > 0, ..describe(name, &stack)? };
            report.warn_if_failed(remember(host, &config.volumes[name], &stack));
            return Ok((stack, report));
        }

        for path in paths {
            host.machine()?.mount_from_fstab(path).with_context(|| format!("cannot mount {}", path.display()))?;
        }
        stack = find(host, config, resolver, name)?.context("its stack has gone")?;
    }
    bail!("systemd has not mounted {}", stack.place())
}

/// So that the disk is not formatted if it is later declared without its stack, and reads as blank.
fn remember(host: &Host, volume: &Volume, stack: &ForeignStack) -> Result<()> {
    MountHistory::remember(host, &Mounted::declared(volume, stack.base.id.clone(), None, Target::all(host, volume)))
}
