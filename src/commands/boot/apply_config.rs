//! The first step of `boot`: puts the config in force, and its gates in place. `config::applied` decides how.

use super::Run;
use super::report::Step;
use crate::config::applied::{self, After, AppliedConfig, Before, Fallback, Offer, Origin, Rejection, Saved, Services};
use crate::config::{Config, Volume, Volumes};
use crate::exit::{Exit, stop};
use crate::formats::unit_file::Service;
use crate::kubelet;
use crate::services::dependents::{self, Dependents};
use crate::services::own_units::SERVICE;
use crate::services::{drop_in, static_units};
use crate::state::applied_config;
use crate::state::lock::{Lock, LockName};
use crate::step_report::StepReport;
use crate::storage::mount::{DeclaredPaths, protect};
use crate::storage::status::Assessment;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::Writer;
use crate::text::{counted, joined, quoted};
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const NAME: &str = "config";
/// How long an edit waits for another run to finish with the volumes that it changes. A format takes less.
const BUSY_LIMIT: Duration = Duration::from_secs(30);

/// The config that the rest of `boot` goes by.
pub struct InForce {
    pub applied: AppliedConfig,
    /// The config as this run read it. None if that is broken, and an earlier one stands in.
    pub read: Option<Config>,
}

/// Applies the config. The second value is None if there is nothing for the other steps to go by.
pub fn apply(run: &Run) -> Result<(Step, Option<InForce>)> {
    let host = run.host;
    let one_off = match run.config_file.map(|file| read_offer(host, Some(file))).transpose() {
        Ok(one_off) => one_off,
        Err(error) => return Ok((Step::new(NAME, Err(error)), None)),
    };

    let lock = Lock::unless_dry_run(host, LockName::Config, run.mode)?;
    let before = observe(host)?;
    // The files are read under the lock, so that of two runs the later one applies the later files.
    let offer = match one_off {
        Some(offer) => offer,
        None => read_offer(host, None)?,
    };

    let (mut step, in_force) = match applied::accept(&before, offer) {
        Ok(wanted) => {
            refuse_unknown_names(run.accept_new_volumes, &wanted.config)?;
            let (step, applied) = put_in_force(run, &before, &wanted)?;
            (step, Some(InForce { applied, read: Some(wanted.config) }))
        }
        Err(rejection) => fall_back(run, &before, rejection)?,
    };
    drop(lock);

    if let Some(in_force) = &in_force
        && run.acts()
    {
        step.merge(guard_mount_points(host, &in_force.applied));
    }
    Ok((step, in_force))
}

/// The config to apply. Only a broken `--config` file is an error, since that changes nothing at all.
pub fn read_offer(host: &Host, config_file: Option<&Path>) -> Result<Offer> {
    if config_file.is_some() {
        return Config::load(host, config_file).map(Offer::OneOff);
    }

    Ok(match Config::load_with_presence(host, None) {
        Ok((config, presence)) => Offer::Files(config, presence),
        Err(error) => Offer::Broken(format!("{error:#}")),
    })
}

/// What the node has before a config is applied.
pub fn observe(host: &Host) -> Result<Before> {
    Ok(Before {
        active: applied_config::in_force(host).unwrap_or_default().map(Arc::unwrap_or_clone),
        saved: applied_config::saved(host),
        installed_gates: drop_in::installed_gates(host)?,
        guarded_by_units: static_units::volumes(host)?,
    })
}

fn refuse_unknown_names(names: &[String], config: &Config) -> Result<()> {
    if let Some(unknown) = names.iter().find(|name| !config.volumes.contains_key(*name)) {
        stop!(BadInput, "--accept-new-volume: the config has no volume named {}", quoted(unknown));
    }
    Ok(())
}

fn fall_back(run: &Run, before: &Before, Rejection { why, fallback }: Rejection) -> Result<(Step, Option<InForce>)> {
    let stays = "the last applied config stays in force";
    if let Saved::Damaged(damage) = &before.saved
        && !why.contains(damage)
    {
        log::warn!("{damage}");
    }

    let (consequence, applied) = match fallback {
        Fallback::Keep(active) => (stays.into(), Some(*active)),
        Fallback::Restore(saved) => match put_in_force(run, before, &saved)? {
            (step, applied) if step.exit.is_some() => (format!("{stays}, but: {}", step.message), Some(applied)),
            (step, applied) => {
                step.warnings.iter().for_each(|warning| log::warn!("{warning}"));
                (stays.into(), Some(applied))
            }
        },
        Fallback::HoldServices if run.acts() => (hold_services(run), None),
        Fallback::HoldServices | Fallback::DoNothing => ("nothing was changed".into(), None),
    };

    let step = Step::new(NAME, Err(Exit::BadInput.because(format!("{why}\n{consequence}"))));
    Ok((step, applied.map(|applied| InForce { applied, read: None })))
}

fn hold_services(run: &Run) -> String {
    let held = drop_in::hold_kubelets_and_etcd(&mut Writer::new(run.host, run.mode));

    match held.and_then(|()| drop_in::reload_if_due(run.host)) {
        Ok(()) => "this server has no applied config to fall back on, so the kubelet is held".into(),
        Err(error) => format!("cannot hold the kubelet: {error:#}"),
    }
}

fn put_in_force(run: &Run, before: &Before, wanted: &AppliedConfig) -> Result<(Step, AppliedConfig)> {
    let host = run.host;
    // The locks keep a volume from being mounted by its old declaration while the new one is stored.
    let (_locks, in_use) = lock_and_find_in_use(run, &before.volumes_changed_by(&wanted.config))?;
    let after = applied::apply(before, wanted, &in_use, &Dependents::new(host));
    log::debug!("applying a config from {:?}, with these changed volumes in use: {in_use:?}", wanted.origin);

    let mut step = Step::writing(NAME, run, None, |writer| store(writer, before, &after));
    // They are given even if a write failed, since the gates may have changed all the same.
    step.warnings.extend(after.warnings);
    step.warnings.extend(dependents::warn_of_misspelt_services(host, &wanted.config.volumes));
    if host.systemd().is_some() && !Service::is_installed(host, SERVICE) {
        let warning =
            format!("{SERVICE} is not installed, so after a reboot the kubelet is held until `novanode boot` runs");
        step.warnings.push(warning);
    }
    if run.config_file.is_some() && host.is_live() {
        step.warnings.push("--config is for this run only; at the next boot, /etc/novanode applies instead".into());
    }
    Ok((step, after.active))
}

/// Locks these volumes, and names those that are mounted or that another run will not let go of.
fn lock_and_find_in_use(run: &Run, volumes: &Volumes) -> Result<(Vec<Lock>, BTreeSet<String>)> {
    let host = run.host;
    let deadline = host.uptime() + BUSY_LIMIT;
    let mut locks = Vec::new();
    let mut in_use = BTreeSet::new();

    if run.acts() {
        for name in volumes.keys() {
            match Lock::by(host, LockName::Volume(name), deadline)? {
                Some(lock) => locks.push(lock),
                None => _ = in_use.insert(name.clone()),
            }
        }
    }

    let mounts = Mounts::read(host)?;
    for (name, volume) in volumes {
        if Assessment::of(host, &mounts, name, volume).sight.has_mounts {
            in_use.insert(name.clone());
        }
    }
    Ok((locks, in_use))
}

/// Writes the gates and both copies of the config. Each is tried whatever became of the others, so that a full root
/// disk stops as little as it can.
fn store(writer: &mut Writer, before: &Before, after: &After) -> Result<StepReport> {
    let config = &after.active.config;
    let mut report = StepReport::saying(summary(writer.host, after));

    let mut flavors = vec![config.kubelet.flavor];
    if let (Saved::Own(lasting), None) = (&before.saved, &after.to_save) {
        flavors.push(lasting.config.kubelet.flavor);
    }

    let mut results = Vec::new();
    results.push(drop_in::install(writer, &after.gates, &flavors).and_then(|()| take_over(writer, after, &mut report)));
    results.push(withdraw_old_hand_off(writer, before, config));
    results.push(applied_config::put_in_force(writer, &after.active));
    if let Some(to_save) = &after.to_save {
        results.push(applied_config::save_for_later_boots(writer, to_save));
    }
    if !writer.mode.is_dry_run() {
        results.push(drop_in::reload_if_due(writer.host));
    }

    results.into_iter().collect::<Result<()>>()?;
    Ok(report)
}

/// Such as "in force, with 1 volume, needed by kubelet.service". Gates on services that are not installed are left out.
fn summary(host: &Host, after: &After) -> String {
    let count = after.active.config.volumes.len();
    let mut units: BTreeSet<&str> = after.gates.iter().map(|(unit, _)| unit).collect();
    units.retain(|unit| Service::is_installed(host, unit));

    match count {
        0 => "in force, with no volumes".into(),
        _ if units.is_empty() => format!("in force, with {}", counted(count, "volume")),
        _ => format!("in force, with {}, needed by {}", counted(count, "volume"), joined(units, ", ")),
    }
}

/// Takes volumes over from the plain units that a removal left. Those of an undeclared volume go on guarding its data.
fn take_over(writer: &mut Writer, after: &After, report: &mut StepReport) -> Result<()> {
    let Some(lasting) = after.to_save.as_ref().filter(|applied| applied.origin != Origin::OneOff) else {
        return Ok(());
    };
    let is_ours = |name: &str| lasting.config.volumes.get(name).is_some_and(Volume::is_to_be_mounted);
    let has_any = static_units::volumes(writer.host)?.iter().any(|name| is_ours(name));
    if !has_any || drop_in::installed_program(writer.host)?.is_none() {
        return Ok(());
    }

    drop_in::owe_a_reload(writer)?;
    for name in static_units::remove(writer, is_ours)? {
        report.add(&format!("took volume {name} over from its plain units"));
    }
    Ok(())
}

/// Removes the kubelet's files of a flavor that is no longer chosen.
fn withdraw_old_hand_off(writer: &mut Writer, before: &Before, new: &Config) -> Result<()> {
    let saved = applied_config::for_later_boots(writer.host).unwrap_or_default();
    let mut old: Vec<&Config> = saved.iter().chain(&before.active).map(|applied| &applied.config).collect();
    old.retain(|old| old.kubelet.flavor != new.kubelet.flavor || old.kubelet.config_dir != new.kubelet.config_dir);
    if old.is_empty() {
        return Ok(());
    }

    let _lock = Lock::unless_dry_run(writer.host, LockName::Kubelet, writer.mode)?;
    kubelet::withdraw(writer, &old, Some(new))
}

/// Protects the bare mount points of the config, and gives back those that it no longer has.
fn guard_mount_points(host: &Host, applied: &AppliedConfig) -> StepReport {
    let volumes = &applied.config.volumes;
    let dependents = Dependents::new(host);
    let mut report = StepReport::default();

    let mut claimed: BTreeSet<PathBuf> = volumes.values().flat_map(|volume| dependents.paths_of(volume)).collect();
    claimed.extend(applied.kept_gates.iter().map(|(_, path)| path.to_owned()));
    let lifted = protect::lift_unclaimed(host, &claimed, &mut report);
    report.warn_if_failed(lifted);

    let declared = DeclaredPaths::resolve(host, volumes);
    for (name, volume) in volumes {
        // A run that is at work on a volume protects its paths itself.
        let protected = Lock::if_free(host, LockName::Volume(name)).and_then(|lock| match lock {
            Some(_held) => protect::protect_if_bare(host, volume, &declared, &mut report),
            None => Ok(()),
        });
        report.warn_if_failed(protected);
    }
    report
}
