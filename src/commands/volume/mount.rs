//! `volume mount`: of a declared volume, at a typed directory until the reboot, or with `--persist`.

use super::declaration::{self, Declaration, Outcome};
use super::lifecycle::{Lifecycle, MountFlags};
use super::lookup::Lookup;
use super::{Subject, locate, rounds};
use crate::commands::{boot, event};
use crate::config::{self, ExistingData, Volume};
use crate::duration::Wait;
use crate::exit::{Exit, stop};
use crate::identity::Search;
use crate::state::applied_config;
use crate::step_report::StepReport;
use crate::storage::apply;
use crate::storage::layer::Stack;
use crate::storage::mount::Target;
use crate::storage::mount::provider::Provider;
use crate::storage::plan::{Past, Request, Tenure};
use crate::storage::status::Caller;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::RunMode;
use crate::text::quoted;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The command's flags.
pub struct Options<'a> {
    pub dir: Option<&'a Path>,
    pub flags: MountFlags,
    pub wait: Option<Wait>,
    /// Declared for `--persist`.
    pub tenure: Tenure,
    pub mode: RunMode,
}

pub fn run(subject: &Subject, options: &Options) -> Result<Outcome> {
    let name = &subject.name;
    let dir = options.dir.map(mount_point).transpose()?;

    match dir {
        Some(dir) if !subject.volume.is_to_be_mounted() => at_typed_dir(subject, options, dir),
        Some(dir) if subject.volume.mount.as_ref() != Some(&dir) => {
            stop!(BadInput, "the config already says where volume {name} goes; leave DIR out, or change the config")
        }
        None if !subject.volume.is_to_be_mounted() => {
            stop!(BadInput, "the config does not say where volume {name} goes; name a DIR")
        }
        _ => at_declared_paths(subject, options).map(Outcome::Done),
    }
}

fn at_declared_paths(subject: &Subject, options: &Options) -> Result<StepReport> {
    require_typed_copy(subject, options, &subject.name, &options.flags.apply_to(&subject.volume))?;

    if options.mode.is_dry_run() { describe_declared(subject, options) } else { mount_declared(subject, options) }
}

/// A typed `--existing-data copy` has to copy. In the config it need not, since a later server finds the files on the volume.
fn require_typed_copy(subject: &Subject, options: &Options, name: &str, volume: &Volume) -> Result<()> {
    if !options.flags.asks_for_a_copy() {
        return Ok(());
    }

    let host = subject.host();
    let stack = find_stack(subject, options, volume)?;

    // A copy that was interrupted may have been taken up again in the background.
    let _lock = if options.mode.is_dry_run() || !host.can_act() { None } else { Some(super::lock(host, name)?) };
    let request = Request { name, volume, tenure: Tenure::Declared, past: Past::Counts };
    apply::require_copy(host, request, &stack)
}

/// A typed directory as an absolute path, if a volume may be mounted there.
pub fn mount_point(typed: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(typed).unwrap_or_default();
    let checked = absolute.to_str().ok_or("expected a path in UTF-8").and_then(config::mount_point);

    checked.map_err(|why| Exit::BadInput.because(format!("{}: {why}", typed.display())))
}

fn describe_declared(subject: &Subject, options: &Options) -> Result<StepReport> {
    let mut config = subject.config.clone();
    let volume = options.flags.apply_to(&subject.volume);
    let past = locate::past(subject.host(), &subject.name, &volume, Caller::Operator)?;
    config.volumes.insert(subject.name.clone(), volume);

    locate::describe(subject.host(), &config, &Lookup::new(&config, subject.resolver()), &subject.name, past)
}

fn mount_declared(subject: &Subject, options: &Options) -> Result<StepReport> {
    let host = subject.host();
    let name = subject.name.as_str();
    let in_force = || applied_config::config_in_force(host).map(Option::unwrap_or_default);

    if in_force()?.volumes.get(name) != subject.config.volumes.get(name) {
        log::info!("applying the config first");
        boot::Run::plain(subject.context).config_only()?.log_trouble();
    }
    let config = in_force()?;
    let Some(volume) = config.volumes.get(name) else {
        stop!(Refused, "volume {name} cannot be mounted before the next reboot")
    };

    let search = Search::new(&subject.config.identity, &subject.overrides);
    let lifecycle = Lifecycle {
        wait: options.wait,
        flags: options.flags.clone(),
        ..Lifecycle::new(host, Caller::Operator, &search)
    };
    let report =
        rounds::advance_all(&lifecycle, &config, &[name]).remove(name).unwrap_or_else(|| Ok(StepReport::default()))?;

    // Those inside it were waiting for it.
    if host.can_act() && config.volumes.values().any(|inner| inner.is_inside(volume)) {
        event::settle(host)?;
    }
    Ok(report)
}

fn at_typed_dir(subject: &Subject, options: &Options, dir: PathBuf) -> Result<Outcome> {
    let host = subject.host();
    let before = subject.config.volumes.get(&subject.name);
    let name = match before {
        Some(_) => subject.name.clone(),
        None => declaration::free_name(&subject.config.volumes, &dir, &subject.name),
    };

    let mut volume = Volume { mount: Some(dir.clone()), ..options.flags.apply_to(&subject.volume) };
    declaration::refuse_clash(&subject.config.volumes, &name, &volume)?;

    if options.tenure == Tenure::UntilReboot {
        if options.flags.existing_data.is_some_and(|policy| policy != ExistingData::Refuse) {
            stop!(
                BadInput,
                "--existing-data moves the files in {} aside, so after a reboot it would be empty\n\
                 add --persist, so that the volume is mounted there at every boot",
                dir.display()
            );
        }

        let mut report = mount_once(subject, options, &subject.name, &volume)?;
        report
            .warnings
            .push("this mount ends at the next reboot, and no service waits for it; --persist keeps it".into());
        return Ok(Outcome::Done(report));
    }

    let declaration = Declaration::prepare(subject.context, &name, "volume mount --persist")?;
    volume.wait = options.wait.unwrap_or(volume.wait);
    if options.flags.options.is_none() && volume.options.is_empty() {
        volume.options = options_in_use(host, &Mounts::read(host)?, &host.resolve(&dir))?;
    }

    // A refused disk is not declared, so that it does not go on to hold the kubelet.
    require_typed_copy(subject, options, &name, &volume)?;
    let report = if volume.existing_data == ExistingData::Refuse || options.mode.is_dry_run() {
        mount_once(subject, options, &name, &volume)?
    } else {
        // `boot` moves the files, once the gates are up. Else a power cut could let a service start on what is left.
        // Each plan walks all of them, and a typed copy has just had its plan.
        if !options.flags.asks_for_a_copy() {
            let request = Request { name: &name, volume: &volume, tenure: options.tenure, past: Past::Counts };
            apply::describe(host, request, &find_stack(subject, options, &volume)?, options.mode)?;
        }
        StepReport::default()
    };
    declaration.write(before, &volume, &subject.overrides, options.mode, report)
}

/// The options with which someone else mounts a path, so that they are not lost when their line in fstab goes.
/// Without such a line, those of what is mounted there now.
pub fn options_in_use(host: &Host, table: &Mounts, path: &Path) -> Result<Vec<String>> {
    let written = match (Provider::of(host, table, path)?, table.at(path)) {
        (Some(provider), _) => provider.options,
        (None, Some(mount)) => mount.chosen_options(),
        (None, None) => Vec::new(),
    };

    let mut options = Vec::new();
    for option in written.iter().flat_map(|option| config::filesystem_options(option)) {
        let checked = config::mount_options(option);
        options.push(checked.map_err(|why| Exit::BadInput.because(format!("{}: {why}", quoted(option))))?);
    }
    Ok(options)
}

/// Mounts a volume that the config in force does not have.
fn mount_once(subject: &Subject, options: &Options, name: &str, volume: &Volume) -> Result<StepReport> {
    let host = subject.host();
    let mut stack = find_stack(subject, options, volume)?;

    let request = Request { name, volume, tenure: options.tenure, past: Past::Counts };
    if options.mode.is_dry_run() || !host.can_act() {
        return apply::describe(host, request, &stack, options.mode);
    }

    let _lock = super::lock(host, name)?;
    apply::mount(host, request, &mut stack, &mut |_, _| Ok(()))
}

/// Waits for the disk, and checks that the directory's own filesystem is there.
fn find_stack(subject: &Subject, options: &Options, volume: &Volume) -> Result<Stack> {
    let host = subject.host();
    let wait = if options.mode.is_dry_run() { Wait::NONE } else { options.wait.unwrap_or(volume.wait) };
    let base = subject.locate(wait)?;
    locate::require_a_size(host, base.first(), options.mode)?;

    let stack = Stack::find(host, base, volume)?;
    locate::require_parent(host, &subject.config, &Target::all(host, volume))?;
    Ok(stack)
}
