//! The first step: makes a config the plan in force, and puts up its gates. It never waits.

use crate::commands::boot::Run;
use crate::commands::boot::report::Step;
use crate::config::{self, Config, Selector, Volume, Volumes};
use crate::done::Done;
use crate::exit::{Exit, stop};
use crate::formats::unit_file::Service;
use crate::kubelet;
use crate::services::drop_in;
use crate::services::gate::SERVICE;
use crate::services::static_units;
use crate::state::applied_config::{ACTIVE, APPLIED};
use crate::state::lock::Lock;
use crate::storage;
use crate::storage::mount::protect;
use crate::storage::status::Attempt;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::systemd::Systemd;
use crate::sys::write::Writer;
use anyhow::Result;

const NAME: &str = "config";

/// The step, and the plan that is now in force.
pub fn arm(run: &Run, config: &Config) -> (Step, Config) {
    let mut active = config.clone();
    let step = Step::writing(NAME, run, |writer| {
        let (host, acts) = (run.host, !run.dry_run && run.host.is_live());
        let mut done = Done::saying(match config.volumes.len() {
            0 => "in force, with no volumes".into(),
            1 => "in force, with 1 volume".into(),
            count => format!("in force, with {count} volumes"),
        });
        let before = ACTIVE.load(host).ok().flatten();
        let (_locks, idle) = lock_idle(host, before.iter().chain([config]), acts)?;
        let mounted = before.map(|before| still_in_use(host, before.volumes, &idle)).transpose()?.unwrap_or_default();
        active.volumes = overlay(mounted, &config.volumes, &mut done.warnings);

        let lasting = APPLIED.load_lasting(host).unwrap_or_else(|error| {
            done.warnings.push(format!("{error:#}; a volume that only it declares loses its gates"));
            None
        });
        let is_one_off = run.config_file.is_some();
        for (name, volume) in lasting.iter().flat_map(|lasting| &lasting.volumes) {
            let is_dropped = volume.is_to_be_mounted()
                && active.volumes.iter().all(|(other, kept)| other != name && kept.clash(volume).is_none());
            if is_dropped && is_one_off {
                config::declare(&mut active.volumes, name, volume.clone())?;
            } else if is_dropped && !static_units::volumes(host)?.contains(name) {
                done.warnings
                    .push(format!("volume {name} is no longer declared, so its services now start without it"));
            }
        }
        let kept = lasting.as_ref().filter(|_| is_one_off);

        // Each is tried whatever became of the others, so that a full root disk stops as little as it can.
        let results = [
            drop_in::install(writer, &[config, &active, kept.unwrap_or(config)])
                .and_then(|()| if is_one_off { Ok(()) } else { take_over(writer, config, &mut done) }),
            APPLIED.load(host).ok().flatten().map_or(Ok(()), |old| kubelet::withdraw(writer, &[&old], Some(config))),
            ACTIVE.save(writer, &active, is_one_off).map(drop),
            if kept.is_some() { Ok(()) } else { APPLIED.save(writer, config, is_one_off).map(drop) },
            if run.dry_run { Ok(()) } else { drop_in::reload_if_due(host) },
        ];
        if acts {
            guard_mount_points(writer, &active.volumes, &idle, &mut done);
        }
        if Systemd::of(host).is_some() && !Service::is_installed(host, SERVICE) {
            done.warnings.push(format!(
                "{SERVICE} is not installed, so after a reboot the kubelet is held until `novanode boot` runs"
            ));
        }
        results.into_iter().collect::<Result<()>>().map(|()| done)
    });
    (step, active)
}

/// From the plain units that a removal left. Those of a volume that is no longer declared go on guarding its data.
fn take_over(writer: &mut Writer, config: &Config, done: &mut Done) -> Result<()> {
    let is_ours = |name: &str| config.volumes.get(name).is_some_and(Volume::is_to_be_mounted);
    if static_units::volumes(writer.host)?.iter().any(|name| is_ours(name))
        && drop_in::installed_program(writer.host)?.is_some()
    {
        drop_in::owe_a_reload(writer)?;
        for name in static_units::remove(writer, is_ours)? {
            done.add(&format!("took volume {name} over from its plain units"));
        }
    }
    Ok(())
}

/// A gate that is lifted by mistake lets etcd start on an empty directory.
pub fn refuse_if_gates_at_risk(run: &Run, config: Config) -> Result<Config> {
    let lasting = APPLIED.load_lasting(run.host);
    if run.config_file.is_some() {
        let Err(error) = lasting else { return Ok(config) };
        stop!(
            BadInput,
            "--config could lift the gates of the lasting plan: {error:#}\nrun `novanode boot` without it first"
        );
    }
    let loss = match lasting {
        Ok(lasting) => lasting
            .iter()
            .flat_map(|lasting| &lasting.volumes)
            .find(|(name, volume)| volume.is_to_be_mounted() && !config.volumes.contains_key(*name))
            .map(|(name, _)| format!("volume {name} would be dropped")),
        Err(error) => Some(format!("a volume may be dropped ({error:#})")),
    };
    // A power cut or an unfilled template leaves a config that parses.
    if let Some(loss) = loss
        && let Some(file) = config::file_left_blank(run.host)
    {
        stop!(BadInput, "{file} looks cut short, and {loss}\nif that is meant, write `volumes: {{}}` there");
    }
    Ok(config)
}

/// With a broken config: puts the last applied plan in force, or holds the kubelet if there is none.
pub fn fall_back(run: &Run) -> (String, Option<Config>) {
    if let Ok(Some(active)) = ACTIVE.load(run.host) {
        return ("the last applied config stays in force".into(), Some(active));
    }
    if let Some(applied) = APPLIED.load_own(run.host).inspect_err(|error| log::warn!("{error:#}")).ok().flatten() {
        let (step, active) = arm(run, &applied);
        let trouble = step.exit.map(|_| format!(", but: {}", step.message)).unwrap_or_default();
        return (format!("the last applied config stays in force{trouble}"), Some(active));
    }
    if run.dry_run || !run.host.is_live() {
        return ("nothing was changed".into(), None);
    }
    let held = Writer::locked(run.host, false).and_then(|(_lock, mut writer)| {
        drop_in::hold_kubelets(&mut writer).and_then(|()| drop_in::reload_if_due(run.host))
    });
    (
        held.map_or_else(
            |error| format!("cannot hold the kubelet: {error:#}"),
            |()| "this server has no applied config to fall back on, so the kubelet is held".into(),
        ),
        None,
    )
}

/// Locks the volumes that no other run is working on, and names them.
fn lock_idle<'a>(
    host: &Host,
    configs: impl Iterator<Item = &'a Config>,
    acts: bool,
) -> Result<(Vec<Lock>, Vec<String>)> {
    let names: std::collections::BTreeSet<&String> = configs.flat_map(|config| config.volumes.keys()).collect();
    let (mut locks, mut idle) = (Vec::new(), Vec::new());
    for name in names {
        // A run that only waits for its volume takes the lock for a moment now and then.
        let lock = (0..if acts { 20 } else { 0 }).find_map(|_| {
            storage::lock_if_free(host, name).transpose().or_else(|| {
                std::thread::sleep(std::time::Duration::from_millis(25));
                None
            })
        });
        if lock.is_some() || !acts {
            idle.push(name.clone());
        }
        locks.extend(lock.transpose()?);
    }
    Ok((locks, idle))
}

fn still_in_use(host: &Host, mut volumes: Volumes, idle: &[String]) -> Result<Volumes> {
    let mounts = Mounts::read(host)?;
    volumes.retain(|name, volume| {
        !idle.contains(name)
            || Attempt::load(host, name).is_some_and(|attempt| attempt.is_in_use(host, volume, &mounts))
    });
    Ok(volumes)
}

/// Mounted volumes stay as they were declared. The rest follow the config, where they do not clash with those.
fn overlay(mut active: Volumes, wanted: &Volumes, warnings: &mut Vec<String>) -> Volumes {
    for (name, mounted) in &active {
        match wanted.get(name) {
            Some(volume) if volume == mounted => {}
            Some(_) => warnings.push(format!("volume {name} is mounted, so its change waits for the next reboot")),
            None => warnings.push(format!("volume {name} is no longer declared; it stays mounted until the next reboot, and then its services start without it")),
        }
    }
    for (name, volume) in wanted {
        if !active.contains_key(name)
            && let Err(clash) = config::declare(&mut active, name, volume.clone())
        {
            warnings.push(format!("volume {name} waits for the next reboot: until then, {clash}"));
        }
    }
    active
}

/// A step for each volume whose declared disk will not be at its declared paths before the next reboot.
pub fn deferred(declared: &Volumes, active: &Volumes) -> Vec<Step> {
    let is_met = |wanted: &Volume, mounted: &Volume| {
        let is_same_disk = match (&wanted.selector, &mounted.selector) {
            (Selector::Id(one), Selector::Id(two)) => one.matches(two),
            (one, two) => one == two,
        };
        is_same_disk
            && wanted.partition == mounted.partition
            && (wanted.mount.is_none() || wanted.mount == mounted.mount)
            && wanted.binds.iter().all(|(name, bind)| mounted.binds.get(name).is_some_and(|old| old.path == bind.path))
    };
    let unmet = declared
        .iter()
        .filter(|(_, wanted)| wanted.is_to_be_mounted() && !active.values().any(|mounted| is_met(wanted, mounted)));
    let why = "it is not mounted as it is now declared, and will be at the next reboot";
    unmet.map(|(name, _)| Step::new(&format!("volume {name}"), Err(Exit::NotYet.because(why)))).collect()
}

fn guard_mount_points(writer: &mut Writer, volumes: &Volumes, idle: &[String], done: &mut Done) {
    let mut results = vec![protect::lift_unclaimed(writer, volumes)];
    for name in idle {
        if volumes.contains_key(name) {
            results.push(protect::protect_if_bare(writer, volumes, name));
        }
    }
    for result in results {
        match result {
            Ok(lines) => lines.into_iter().for_each(|line| done.add(&line)),
            Err(error) => done.warnings.push(format!("{error:#}")),
        }
    }
}
