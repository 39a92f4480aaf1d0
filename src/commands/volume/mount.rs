//! `volume mount`: of a declared volume, at a typed directory until the reboot, or with `--persist`.

use super::lifecycle::Lifecycle;
use super::{Subject, locate};
use crate::commands::{boot, event};
use crate::config::{self, DROP_IN_DIR, Selector, Volume};
use crate::duration::Wait;
use crate::exit::{Exit, stop};
use crate::formats::yaml;
use crate::identity::Search;
use crate::state::applied_config;
use crate::state::lock::{Lock, LockName};
use crate::step_report::StepReport;
use crate::storage::apply;
use crate::storage::layer::Stack;
use crate::storage::mount::Target;
use crate::storage::plan::{Past, Request, Tenure};
use crate::storage::status::{Caller, Limits};
use crate::sys::write::{Change, RunMode, Writer};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The command's flags.
pub struct Options<'a> {
    pub dir: Option<&'a Path>,
    pub flags: Limits,
    pub wait: Option<Wait>,
    /// Declared for `--persist`.
    pub tenure: Tenure,
    pub mode: RunMode,
}

/// What the command did.
pub enum Outcome {
    Mounted(StepReport),
    /// A dry run of `--persist`, with the drop-in that it would write.
    WouldDeclare(StepReport, Vec<Change>),
    /// `--persist`, with the `boot` that applied its drop-in.
    Declared(StepReport, Result<boot::Report>),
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
        _ if options.mode.is_dry_run() => describe_declared(subject, options).map(Outcome::Mounted),
        _ => mount_declared(subject, options).map(Outcome::Mounted),
    }
}

fn mount_point(typed: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(typed).unwrap_or_default();
    let checked = absolute.to_str().ok_or("expected a path in UTF-8").and_then(config::mount_point);

    checked.map_err(|why| Exit::BadInput.because(format!("{}: {why}", typed.display())))
}

fn describe_declared(subject: &Subject, options: &Options) -> Result<StepReport> {
    let mut config = subject.config.clone();
    let volume = subject.volume.with_policy(options.flags.filesystem, options.flags.format);
    let past = locate::past(subject.host(), &subject.name, &volume, Caller::Operator)?;
    config.volumes.insert(subject.name.clone(), volume);

    locate::describe(subject.host(), &config, &subject.resolver(), &subject.name, past)
}

fn mount_declared(subject: &Subject, options: &Options) -> Result<StepReport> {
    let host = subject.host();
    let name = subject.name.as_str();
    let in_force =
        || applied_config::in_force(host).map(|applied| applied.map(|applied| applied.config).unwrap_or_default());

    if in_force()?.volumes.get(name) != subject.config.volumes.get(name) {
        log::info!("applying the config first");
        boot::Run::plain(subject.context).config_only()?.log_trouble();
    }
    let config = in_force()?;
    let Some(volume) = config.volumes.get(name) else {
        stop!(Refused, "volume {name} cannot be mounted before the next reboot")
    };

    let search = Search::new(&subject.config.identity, &subject.overrides);
    let lifecycle =
        Lifecycle { wait: options.wait, flags: options.flags, ..Lifecycle::new(host, Caller::Operator, &search) };
    let report = lifecycle.advance_all(&config, &[name]).remove(name).unwrap_or_else(|| Ok(StepReport::default()))?;

    // Those inside it were waiting for it.
    if host.can_act() && config.volumes.values().any(|inner| inner.is_inside(volume)) {
        event::settle(host)?;
    }
    Ok(report)
}

fn at_typed_dir(subject: &Subject, options: &Options, dir: PathBuf) -> Result<Outcome> {
    let host = subject.host();
    let volume =
        Volume { mount: Some(dir), ..subject.volume.with_policy(options.flags.filesystem, options.flags.format) };
    let name = name_to_declare(subject, &volume)?;

    if options.tenure == Tenure::UntilReboot {
        let mut report = mount_once(subject, options, &subject.name, &volume)?;
        report
            .warnings
            .push("this mount ends at the next reboot, and no service waits for it; --persist keeps it".into());
        return Ok(Outcome::Mounted(report));
    }

    let drop_in = format!("{DROP_IN_DIR}/50-volume-{name}.yaml");
    if subject.context.config_file.is_some() {
        stop!(BadInput, "--persist writes to {DROP_IN_DIR}, which --config would leave unread");
    }
    subject.context.config()?;
    if host.exists(&drop_in) {
        stop!(BadInput, "{drop_in} exists already; declare the volume there");
    }

    // It is declared only once it is mounted, so that a refused disk does not go on to hold the kubelet.
    let report = mount_once(subject, options, &name, &volume)?;
    let lock = Lock::unless_dry_run(host, LockName::Config, options.mode)?;
    let mut writer = Writer::new(host, options.mode);
    writer.write(&drop_in, declaration(subject, options, &name, &volume).as_str())?;
    drop(lock);
    if options.mode.is_dry_run() {
        return Ok(Outcome::WouldDeclare(report, writer.changes));
    }

    log::info!("declared it as volume {name} in {drop_in}");
    let boot = boot::Run { overrides: subject.overrides.clone(), ..boot::Run::plain(subject.context) };
    Ok(Outcome::Declared(report, boot.all()))
}

/// Its name in the config if it has one, or else its directory's. This also refuses a clash with a declared volume.
fn name_to_declare(subject: &Subject, volume: &Volume) -> Result<String> {
    let mut others = subject.config.volumes.clone();
    others.remove(&subject.name);
    let fits = |name: &str| config::declare(&mut others.clone(), name, volume.clone());

    let last_part = volume.mount.as_deref().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let name = if subject.is_declared() {
        subject.name.clone()
    } else if !others.contains_key(&*last_part) && fits(&last_part).is_ok() {
        last_part.into_owned()
    } else {
        format!("volume-{:.40}", subject.name)
    };

    fits(&name).map_err(|error| Exit::BadInput.because(error))?;
    Ok(name)
}

/// Mounts a volume that the config in force does not have.
fn mount_once(subject: &Subject, options: &Options, name: &str, volume: &Volume) -> Result<StepReport> {
    let host = subject.host();
    let wait = if options.mode.is_dry_run() { Wait::NONE } else { options.wait.unwrap_or(volume.wait) };
    let base = subject.locate(wait)?;
    locate::require_a_size(host, base.first(), options.mode)?;

    let mut stack = Stack::find(host, base, volume)?;
    locate::require_parent(host, &subject.config, &Target::all(host, volume))?;

    let request = Request { name, volume, tenure: options.tenure, past: Past::Counts };
    if options.mode.is_dry_run() || !host.can_act() {
        return apply::describe(host, request, &stack, options.mode);
    }

    let _lock = super::lock(host, name)?;
    apply::mount(host, request, &mut stack, &mut |_, _| Ok(()))
}

/// The text of the drop-in. It has only what was typed, so that the defaults stay defaults.
fn declaration(subject: &Subject, options: &Options, name: &str, volume: &Volume) -> String {
    let (id, tag) = match &volume.selector {
        Selector::Id(id) if !subject.is_declared() => (Some(id), None),
        Selector::Tag(tag) if !subject.is_declared() => (None, Some(tag)),
        _ => (None, None),
    };
    let settings = serde_json::json!({
        "id": id,
        "tag": tag,
        "mount": volume.mount,
        "filesystem": options.flags.filesystem,
        "format": options.flags.format,
        "wait": options.wait,
    });

    let document = yaml::emit(&serde_json::json!({"volumes": {name: settings}}));
    format!("# Written by `novanode volume mount --persist`. It is yours to edit.\n{document}")
}
