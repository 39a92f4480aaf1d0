//! The work on a declared volume that is in place: what follows its mount, and growing it.

use super::lifecycle::Locked;
use super::locate;
use crate::config::applied::Services;
use crate::config::{Growth, Volume};
use crate::reason::Obstacle;
use crate::services::dependents::Dependents;
use crate::services::holds::{self, Cause};
use crate::state::lock::{Lock, LockName};
use crate::step_report::StepReport;
use crate::storage::grow::Growing;
use crate::storage::layer::Stack;
use crate::storage::mount::{DeclaredPaths, Target, protect};
use crate::storage::status::{Assessment, Backoff, SeenDisk, State, VolumeStatus};
use crate::sys::Host;
use crate::sys::systemd::Phase;
use crate::sys::write::RunMode;
use crate::text::joined;
use anyhow::{Context, Result};
use std::cell::LazyCell;
use std::path::Path;

/// Records a new mount, and does all that follows from it.
pub fn after_mount(host: &Host, locked: &Locked, stack: &Stack, mut report: StepReport) -> Result<StepReport> {
    // This opens the gates. The size is noted only after the grow, so that a run that is killed is made up for.
    let mounted = State::Mounted { disk: SeenDisk::of(host, stack), grown_to: 0 };
    VolumeStatus::new(locked.volume, mounted).save(host, locked.name)?;
    grow(host, locked, stack, None, &mut report)?;

    Ok(follow_up(host, locked, report))
}

/// The same for somebody else's stack, which is never grown.
pub fn after_foreign_mount(host: &Host, locked: &Locked, disk: SeenDisk, report: StepReport) -> Result<StepReport> {
    let grown_to = disk.block().size(host);
    VolumeStatus::new(locked.volume, State::Mounted { disk, grown_to }).save(host, locked.name)?;

    Ok(follow_up(host, locked, report))
}

fn follow_up(host: &Host, locked: &Locked, mut report: StepReport) -> StepReport {
    report.warn_if_failed(hold_early_failures(host, locked.volume));
    report.warn_if_failed(renew_watches(host, locked.volume));
    let protected = protect_inner_paths(host, locked, &mut StepReport::default());
    report.warn_if_failed(protected);
    report
}

/// A service can fail on its protected directory before its gate has had a say, and is then owed a start too.
fn hold_early_failures(host: &Host, volume: &Volume) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };
    let dependents = Dependents::new(host);
    let mut units = Vec::from_iter(dependents.needing(volume));
    units.retain(|unit| dependents.is_installed(unit) && holds::of(host, unit).is_none());

    for state in systemd.states(&units)? {
        if state.phase == Phase::Failed && !state.has_run && !state.was_signalled {
            holds::mark(host, &state.name, Cause::Gate)?;
        }
    }
    Ok(())
}

/// The watches for CSI's records are on the directories that this mount has just covered.
fn renew_watches(host: &Host, volume: &Volume) -> Result<()> {
    if let Some(systemd) = host.systemd()
        && volume.paths().any(|path| Path::new("/var/lib/kubelet/plugins").starts_with(path))
    {
        systemd.restart_if_running("novanode-links.path")?;
        systemd.start("novanode-links.service")?;
    }
    Ok(())
}

/// The mount points of the volumes inside this one have only now come into being.
fn protect_inner_paths(host: &Host, Locked { config, volume, .. }: &Locked, report: &mut StepReport) -> Result<()> {
    let declared = LazyCell::new(|| DeclaredPaths::resolve(host, &config.volumes));

    for (name, inner) in config.volumes.iter().filter(|(_, inner)| inner.is_inside(volume)) {
        if let Some(_idle) = Lock::if_free(host, LockName::Volume(name))? {
            protect::protect_if_bare(host, inner, &declared, report)?;
        }
    }
    Ok(())
}

/// For a volume that is in place.
pub fn grow_if_mounted(host: &Host, locked: &Locked, now: &Assessment) -> Result<StepReport> {
    let Locked { config, name, volume, .. } = *locked;
    let status = now.status.as_ref().context("a mounted volume has a status")?;
    let disk = status.disk().context("a mounted volume has a disk")?;

    let node = if disk.layers.is_empty() && !disk.is_foreign { disk.block() } else { disk.top(host) }.node();
    let paths = joined(volume.paths().map(Path::display), ", ");
    let mut report = StepReport::saying(format!("{} at {paths} is mounted", node.display()));

    if let Err(wait) = locate::require_parent(host, config, &Target::all(host, volume)) {
        report.warnings.push(format!("volume {name} will wait after the next reboot: {wait:#}"));
    }

    if disk.is_foreign {
        let grown_to = disk.block().size(host);
        if host.can_act() {
            VolumeStatus::new(volume, State::Mounted { disk: disk.clone(), grown_to }).save(host, name)?;
        }
        return Ok(report);
    }

    let resolver = &locked.lookup(host).resolver;
    let Some(base) = disk.base(host, resolver) else {
        log::debug!("volume {name} gives no serial just now, so it is not grown");
        return Ok(report);
    };
    if let Ok(tagged) = resolver.resolve(&volume.selector)
        && !tagged.matches(&base.id)
    {
        report.warnings.push(format!(
            "{} is now on volume {tagged}; {} stays mounted until the next reboot, which will refuse {tagged}\n\
                 to change over, unmount volume {name} and run `novanode boot --accept-new-volume {name}`",
            volume.selector, base.id
        ));
    }

    let stack = Stack::find(host, base, volume)?;
    grow(host, locked, &stack, status.backoff, &mut report)?;
    Ok(report)
}

/// Grows the filesystem if the config wants that. A volume that cannot grow is still mounted.
fn grow(host: &Host, locked: &Locked, stack: &Stack, earlier: Option<Backoff>, report: &mut StepReport) -> Result<()> {
    let size = stack.disk().size(host);
    let mut status =
        VolumeStatus::new(locked.volume, State::Mounted { disk: SeenDisk::of(host, stack), grown_to: size });

    if locked.volume.grow != Growth::Nothing {
        let title = format!("volume {}", locked.name);
        let growing = Growing { title: &title, stack, growth: locked.volume.grow };
        match growing.run(host, RunMode::Act) {
            Ok(grown) if grown.changed => report.add(&grown.message),
            Ok(_) => {}
            Err(error) => {
                report.warnings.push(format!("{error:#}"));
                status.backoff = Backoff::after(&Obstacle::of(&error), earlier, host.uptime().as_secs());
            }
        }
    }

    if host.can_act() { status.save(host, locked.name) } else { Ok(()) }
}
