//! A declared volume under somebody else's stack. It is checked and gated, and their own mount units do the rest.

use super::lookup::Lookup;
use crate::config::{Config, ExistingData, Volume};
use crate::identity::current_instance;
use crate::reason::{Obstacle, Reason, blocked};
use crate::step_report::StepReport;
use crate::storage::history::{MountHistory, Mounted};
use crate::storage::layer::foreign::{self, ForeignStack};
use crate::storage::mount::provider::Provider;
use crate::storage::mount::{Target, mount_point};
use crate::storage::plan::{Memory, Past, Request};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::text::printable;
use anyhow::{Context, Result, bail};
use std::path::Path;

/// None for a volume that is novanode's own to mount.
pub fn find(host: &Host, config: &Config, lookup: &Lookup, name: &str) -> Result<Option<ForeignStack>> {
    let volume = &config.volumes[name];
    let mounts = Mounts::read(host)?;
    let Some(providers) = foreign::providers(host, &mounts, volume)? else { return Ok(None) };
    foreign::refuse_if_dead(host, &mounts, name, &providers)?;

    let base = match lookup.resolver.base_of(host, &config.volumes, name, volume) {
        Ok(base) => base,
        Err(error) if Obstacle::of(&error).reason != Reason::SeveralDisks => return Err(error),
        Err(error) => match lookup.resolver.paths_of_multipath(host, &volume.selector)? {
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

    super::locate::refuse_rivals(host, config, lookup, name, &base.id)?;
    ForeignStack::observe(host, &base, volume, providers)
}

/// What `take_up` would do.
pub fn describe(host: &Host, request: Request, stack: &ForeignStack) -> Result<StepReport> {
    Ok(if decide(host, request, stack)?.is_empty() {
        report_in_place(stack)
    } else {
        StepReport::changed(format!("would have systemd mount {}", stack.place()))
    })
}

fn report_in_place(stack: &ForeignStack) -> StepReport {
    StepReport::saying(format!("{} is mounted, and rests on {}", stack.place(), stack.anchor.node().display()))
}

/// Has systemd start the mount units whose devices are ready, as it would have at start-up had the disk been there.
/// Returns the stack once it is at all of its paths.
pub fn take_up(
    host: &Host,
    config: &Config,
    lookup: &Lookup,
    request: Request,
    mut stack: ForeignStack,
) -> Result<(ForeignStack, StepReport)> {
    if !host.can_act() {
        let report = StepReport { changed: false, ..describe(host, request, &stack)? };
        return Ok((stack, report));
    }

    // A path may be a bind of another, and so be ready only after that.
    for round in 0..=stack.paths().count() {
        let paths = decide(host, request, &stack)?;
        if paths.is_empty() {
            let mut report = StepReport { changed: round > 0, ..report_in_place(&stack) };
            let remembered = remember(host, request, &stack, &mut report);
            report.warn_if_failed(remembered);
            return Ok((stack, report));
        }

        for path in paths {
            host.machine()?.mount_from_fstab(path).with_context(|| format!("cannot mount {}", path.display()))?;
        }
        stack = find(host, config, lookup, request.name)?.context("its stack has gone")?;
    }
    bail!("systemd has not mounted {}", stack.place())
}

/// The paths to have mounted now, unless the history or the files at one of them forbid it.
fn decide<'a>(host: &Host, request: Request, stack: &'a ForeignStack) -> Result<Vec<&'a Path>> {
    let subject = stack.subject(request.name);
    let history = MountHistory::load(host).map_err(|error| format!("{error:#}"));
    let instance = current_instance(host);
    let memory = Memory { request, id: &stack.base.id, history: &history, instance: instance.as_ref() };

    memory.refuse_moved_tag()?;
    memory.refuse_other_filesystem(&subject, stack.filesystem_uuid.as_deref())?;

    let paths = stack.paths_to_start(request.name)?;
    for path in &paths {
        refuse_to_hide_files(host, request.volume, &subject, path)?;
    }
    Ok(paths)
}

/// novanode copies nothing onto a stack that is not its own, and moves nothing aside for one.
fn refuse_to_hide_files(host: &Host, volume: &Volume, subject: &str, path: &Path) -> Result<()> {
    let Some(file) = mount_point::first_data(host, path)? else { return Ok(()) };
    let is_in_use = mount_point::has_open_entries(host, path)?;

    // systemd may have mounted it meanwhile, and then those were the volume's own files. The next look checks that mount.
    if Mounts::read(host)?.at(path).is_some() {
        return Ok(());
    }

    if volume.existing_data != ExistingData::Hide {
        blocked!(
            FilesInTheWay,
            "refusing to mount {subject} on {}: it would hide files such as {}\n\
             move them to the volume or away, or set `existing-data: hide` in the config",
            path.display(),
            printable(&file.to_string_lossy())
        );
    }
    if is_in_use {
        blocked!(
            FilesInUse,
            "refusing to mount on {}: files in it are in use\nstop that first, and run this again",
            path.display()
        );
    }
    Ok(())
}

fn remember(host: &Host, request: Request, stack: &ForeignStack, report: &mut StepReport) -> Result<()> {
    let targets = Target::all(host, request.volume);
    let mounted = Mounted {
        filesystem_uuid: stack.filesystem_uuid.clone(),
        ..Mounted::declared(request.volume, stack.base.id.clone(), current_instance(host), targets)
    };

    if request.past != Past::Accepted {
        return MountHistory::remember(host, &mounted);
    }
    report.warnings.extend(MountHistory::accept(host, &mounted)?);
    Ok(())
}
