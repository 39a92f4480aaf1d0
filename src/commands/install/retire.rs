//! Ends novanode's part in running the node. The data is provided for before any gate comes down.

use super::files;
use crate::config::{self, Config, Flavor, Volumes};
use crate::done::Done;
use crate::exit::stop;
use crate::formats::unit_file::Service;
use crate::identity::CURRENT;
use crate::kubelet;
use crate::services::drop_in;
use crate::services::gate;
use crate::services::holds;
use crate::services::static_units;
use crate::state::applied_config::{ACTIVE, APPLIED};
use crate::state::lock::{Lock, LockName};
use crate::storage;
use crate::sys::Host;
use crate::sys::systemd::Systemd;
use crate::sys::write::{RunMode, Writer};
use anyhow::{Context, Result};

const RUNTIME_DIR: &str = "/run/novanode";

pub fn retire(host: &Host, purge: bool) -> Result<Done> {
    let sources = [ACTIVE.load(host), APPLIED.load(host), Config::load(host, None).map(Some)];
    let volumes = declared(&sources);
    // Not in the middle of a format or a copy.
    let _idle: Vec<Lock> = volumes.keys().map(|name| storage::lock(host, name)).collect::<Result<_>>()?;
    let (_lock, mut writer) = Writer::locked(host, false)?;
    // Otherwise this is a second removal, and what the first one left is better informed.
    let is_in_charge = Service::is_installed(host, gate::SERVICE) || drop_in::exist(host)?;
    if is_in_charge && !purge {
        refuse_if_unknown(&sources, &volumes)?;
    }
    stop_our_units(host)?;

    let mut done = Done::default();
    if purge {
        static_units::purge(&mut writer, &volumes, &mut done)?;
    } else if is_in_charge {
        static_units::leave(&mut writer, &volumes, &mut done).context("novanode stays in charge")?;
    }
    static_units::links::keep_those_in_use(&mut writer, &mut done)?;

    drop_in::remove_all(&mut writer)?;
    drop_in::reload_if_due(host)?;
    let had_identity = CURRENT.exists(host);
    let configs: Vec<&Config> = sources.iter().flatten().flatten().collect();
    kubelet::withdraw(&mut writer, &configs, None)?;
    if had_identity && configs.first().copied().is_some_and(gives_the_external_flag) {
        done.warnings.push(
            "from its next start, the kubelet gets neither --provider-id nor --cloud-provider=external from novanode\n\
             a Node keeps its provider ID, but add the second to the kubelet's own flags"
                .into(),
        );
    }
    done.warnings.extend(holds::all(host)?.iter().map(|unit| format!("{unit} was held at its gate, and no longer is")));
    clear_runtime_dir(&mut writer)?;
    Ok(Done { changed: done.changed || !writer.changes.is_empty(), ..done })
}

fn gives_the_external_flag(config: &Config) -> bool {
    config.kubelet.external_cloud_provider && ![Flavor::None, Flavor::ConfigDir].contains(&config.kubelet.flavor)
}

/// As they are mounted now, and where they are not, as the next boot would have had them.
fn declared([active, applied, config]: &[Result<Option<Config>>; 3]) -> Volumes {
    let mut volumes = Volumes::new();
    for (name, volume) in [active, applied, config].into_iter().flatten().flatten().flat_map(|plan| &plan.volumes) {
        let is_kept_by = |plan: &Result<Option<Config>>| match plan {
            Ok(Some(plan)) => plan.volumes.iter().any(|(other, kept)| other == name || kept.clash(volume).is_some()),
            _ => true,
        };
        if volume.is_to_be_mounted() && !volumes.contains_key(name) && (is_kept_by(applied) || is_kept_by(config)) {
            // It fails where an earlier one has that disk or path, which then wins.
            let _ = config::declare(&mut volumes, name, volume.clone());
        }
    }
    volumes
}

/// With its plan unreadable, only a config that declares volumes can stand in.
fn refuse_if_unknown([active, applied, _]: &[Result<Option<Config>>; 3], volumes: &Volumes) -> Result<()> {
    match (active, applied) {
        (Err(error), Err(_) | Ok(None)) | (Ok(None), Err(error)) if volumes.is_empty() => stop!(
            Refused,
            "cannot tell which volumes need a mount unit: {error:#}\n\
             declare them in the config, or remove that file if there are none, and try again"
        ),
        _ => Ok(()),
    }
}

fn stop_our_units(host: &Host) -> Result<()> {
    if let Some(systemd) = Systemd::of(host) {
        let installed = files::stoppable_units().filter(|unit| Service::is_installed(host, unit));
        systemd.stop_only(&installed.map(|unit| unit.replace('@', "@*")).collect::<Vec<_>>())?;
    }
    if Lock::if_free(host, LockName::Boot)?.is_none() {
        stop!(NotYet, "a `novanode boot` is still running; end it, and try again");
    }
    Ok(())
}

/// Never recursively: volumes are mounted in there. The locks stay, since we hold them.
fn clear_runtime_dir(writer: &mut Writer) -> Result<()> {
    for dir in ["", "/held", "/volumes"] {
        writer.remove_files_in(format!("{RUNTIME_DIR}{dir}"))?;
    }
    Ok(())
}

/// What an image would otherwise keep of us.
pub fn remove_runtime_dir(host: &Host) -> Result<()> {
    let mut writer = Writer::new(host, RunMode::Act);
    ["/locks", ""].into_iter().try_for_each(|dir| writer.remove_files_in(format!("{RUNTIME_DIR}{dir}")))
}
