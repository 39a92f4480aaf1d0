//! `volume mount`.

use super::report;
use super::subject::Subject;
use crate::cli::args::{Boot, Mount};
use crate::cli::{Context, boot};
use crate::config::{self, DROP_IN_DIR, Selector, Volume};
use crate::done::Done;
use crate::duration::Wait;
use crate::exit::{Exit, stop};
use crate::formats::yaml;
use crate::services::start_held::release;
use crate::state::applied_config::ACTIVE;
use crate::storage;
use crate::storage::declared::{self, Caller};
use crate::storage::job::Job;
use crate::sys::write::Writer;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn run(context: &Context, options: &Mount) -> Result<ExitCode> {
    context.require_root("mounting")?;
    let subject = Subject::as_configured(context, &options.named)?;
    let dir = options.dir.as_deref().map(mount_point).transpose()?;
    let name = &subject.name;
    match dir {
        Some(dir) if !subject.volume.is_to_be_mounted() => return at(context, options, &subject, dir),
        Some(dir) if subject.volume.mount.as_ref() != Some(&dir) => {
            stop!(BadInput, "the config already says where volume {name} goes; leave DIR out, or change the config")
        }
        None if !subject.volume.is_to_be_mounted() => {
            stop!(BadInput, "the config does not say where volume {name} goes; name a DIR")
        }
        _ if options.dry_run => foretell(context, options, &subject)?,
        _ => as_declared(context, options, &subject)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn mount_point(typed: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(typed).ok().and_then(|path| path.to_str().map(config::mount_point));
    absolute
        .unwrap_or(Err("expected a path in UTF-8"))
        .map_err(|why| Exit::BadInput.because(format!("{}: {why}", typed.display())))
}

fn foretell(context: &Context, options: &Mount, subject: &Subject) -> Result<()> {
    let mut config = subject.config.clone();
    config
        .volumes
        .insert(subject.name.clone(), subject.volume.with_policy(options.policy.filesystem, options.policy.format));
    report(&declared::foretell(&context.host, &config, &subject.names(), &subject.name, false)?)
}

fn as_declared(context: &Context, options: &Mount, subject: &Subject) -> Result<()> {
    let (host, name) = (&context.host, subject.name.as_str());
    let planned = || Ok::<_, anyhow::Error>(ACTIVE.load(host)?.filter(|plan| plan.volumes.contains_key(name)));
    if planned()?.is_none_or(|plan| plan.volumes[name] != subject.config.volumes[name]) {
        log::info!("applying the config first");
        boot::log_trouble(&boot::run(context, &Boot::default()).gates_only()?.steps);
    }
    let Some(plan) = planned()? else { stop!(Refused, "volume {name} cannot be mounted before the next reboot") };
    let run = declared::Run {
        host,
        caller: Caller::Operator,
        wait: options.wait,
        filesystem: options.policy.filesystem,
        format: options.policy.format,
        search: &subject.search(),
        accept_new: &[],
        on_mount: &|| release(host),
    };
    run.all(&plan, &[name]).into_iter().try_for_each(|(_, result)| report(&result?))?;
    // Those inside it were waiting for it.
    let has_inner = plan.volumes.values().any(|inner| inner.is_inside(&plan.volumes[name]));
    if has_inner && host.is_live() { crate::commands::event::settle(host) } else { Ok(()) }
}

/// At a directory from the command line.
fn at(context: &Context, options: &Mount, subject: &Subject, dir: PathBuf) -> Result<ExitCode> {
    let volume = Volume {
        mount: Some(dir.clone()),
        ..subject.volume.with_policy(options.policy.filesystem, options.policy.format)
    };
    let mut others = subject.config.volumes.clone();
    others.remove(&subject.name);
    let last_part = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_good_name = |name: &String| {
        config::declare(&mut others.clone(), name, volume.clone()).is_ok() && !others.contains_key(name)
    };
    let own_name = Some(subject.name.clone()).filter(|_| subject.is_declared());
    let name =
        own_name.or(Some(last_part).filter(is_good_name)).unwrap_or_else(|| format!("volume-{:.40}", subject.name));
    config::declare(&mut others, &name, volume.clone()).map_err(|error| Exit::BadInput.because(error))?;
    if !options.persist {
        report(&once(context, options, subject, &subject.name, &volume, false)?)?;
        log::warn!("this mount ends at the next reboot, and no service waits for it; --persist keeps it");
        return Ok(ExitCode::SUCCESS);
    }

    let drop_in = format!("{DROP_IN_DIR}/50-volume-{name}.yaml");
    if context.config_file.is_some() {
        stop!(BadInput, "--persist writes to {DROP_IN_DIR}, which --config would leave unread");
    }
    context.config()?;
    if context.host.exists(&drop_in) {
        stop!(BadInput, "{drop_in} exists already; declare the volume there");
    }
    // Declared only once it is mounted, so that a refused disk does not go on to hold the kubelet.
    let mounted = once(context, options, subject, &name, &volume, true)?;
    let (lock, mut writer) = Writer::locked(&context.host, options.dry_run)?;
    writer.write(&drop_in, declaration(subject, &name, &volume, options).as_str())?;
    drop(lock);
    // A closed pipe must not leave it mounted and without its gates.
    let reported = report(&mounted);
    if options.dry_run {
        reported?;
        crate::cli::output::print(&writer.changes.into_iter().filter_map(|change| change.diff).collect::<String>())?;
        return Ok(ExitCode::SUCCESS);
    }
    log::info!("declared it as volume {name} in {drop_in}");
    let defaults = Boot::default();
    let run =
        crate::commands::boot::Run { overrides: options.named.sources.overrides(), ..boot::run(context, &defaults) };
    let status = boot::present(context, &defaults, &run.all()?);
    reported.and(status)
}

fn once(
    context: &Context,
    options: &Mount,
    subject: &Subject,
    name: &str,
    volume: &Volume,
    is_declared: bool,
) -> Result<Done> {
    let (host, dry_run) = (&context.host, options.dry_run);
    let attached = subject.locate(if dry_run { Wait::NONE } else { options.wait.unwrap_or(volume.wait) })?;
    let _lock = (!dry_run).then(|| storage::lock(host, name)).transpose()?;
    let volume = &volume.with_policy(options.policy.filesystem, options.policy.format);
    Job { host, name, volume, attached: &attached, dry_run, is_declared, accept_new: false }.run()
}

fn declaration(subject: &Subject, name: &str, volume: &Volume, options: &Mount) -> String {
    let (id, tag) = match &volume.selector {
        _ if subject.is_declared() => (None, None),
        Selector::Id(id) => (Some(id), None),
        Selector::Tag(tag) => (None, Some(tag)),
    };
    let settings = serde_json::json!({"id": id, "tag": tag, "mount": volume.mount, "filesystem": options.policy.filesystem, "format": options.policy.format, "wait": options.wait});
    format!(
        "# Written by `novanode volume mount --persist`. It is yours to edit.\n{}",
        yaml::emit(&serde_json::json!({"volumes": {name: settings}}))
    )
}
