//! The drop-ins that put a gate on other people's services.

use crate::config::{Config, Flavor};
use crate::formats::unit_file::{DROP_IN, Service, without_shell};
use crate::kubelet;
use crate::services::dependents;
use crate::services::gate::SERVICE;
use crate::storage::Target;
use crate::sys::Host;
use crate::sys::systemd::{LOCAL_UNITS, Systemd, mount_unit};
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub const PACKAGED_PROGRAM: &str = "/usr/bin/novanode";
const UNTIL_REBOOT: &str = "/run/systemd/system";
const BANNER: &str = "# Written by `novanode boot`. Edits are lost.\n";
/// There from before a drop-in changes until systemd has read it, so that a killed run's reload is not lost.
const RELOAD_IS_DUE: &str = "/run/novanode/reload-is-due";

/// Each gated unit, with the mount units that it needs.
type Gates = BTreeMap<String, BTreeSet<String>>;

/// For all of `plans`, so that what waits for the next reboot is gated from that boot's start.
pub fn install(writer: &mut Writer, plans: &[&Config]) -> Result<()> {
    let mut gates = Gates::new();
    for config in plans {
        for unit in kubelet::gated_units(config.kubelet.flavor) {
            gates.entry(unit.into()).or_default();
        }
        for volume in config.volumes.values() {
            for unit in dependents::of(writer.host, volume) {
                gates
                    .entry(unit)
                    .or_default()
                    .extend(Target::all(writer.host, volume).iter().map(|target| mount_unit(&target.path)));
            }
        }
    }
    // Where /etc is full or read-only, the gates still go up for this boot.
    match keep_exactly(writer, LOCAL_UNITS, &gates) {
        Ok(()) => keep_exactly(writer, UNTIL_REBOOT, &Gates::new()),
        Err(error) => keep_exactly(writer, UNTIL_REBOOT, &gates).and(Err(error)),
    }
}

/// For a broken config with no earlier plan. It may well name a volume, so nothing that runs etcd can be let go.
pub fn hold_kubelets(writer: &mut Writer) -> Result<()> {
    let units = kubelet::gated_units(Flavor::Auto).chain(["etcd.service"]);
    keep_exactly(writer, UNTIL_REBOOT, &units.map(|unit| (unit.into(), BTreeSet::new())).collect())
}

pub fn remove_all(writer: &mut Writer) -> Result<()> {
    [LOCAL_UNITS, UNTIL_REBOOT].into_iter().try_for_each(|dir| keep_exactly(writer, dir, &Gates::new()))
}

pub fn exist(host: &Host) -> Result<bool> {
    let mut dry_run = Writer::new(host, RunMode::DryRun);
    remove_all(&mut dry_run).map(|()| !dry_run.changes.is_empty())
}

/// Call it before a change to units.
pub fn owe_a_reload(writer: &Writer) -> Result<()> {
    if Systemd::of(writer.host).is_some() {
        Writer::new(writer.host, writer.mode).write(RELOAD_IS_DUE, "")?;
    }
    Ok(())
}

pub fn reload_if_due(host: &Host) -> Result<()> {
    if let Some(systemd) = Systemd::of(host).filter(|_| host.exists(RELOAD_IS_DUE)) {
        systemd.reload()?;
        Writer::new(host, RunMode::Act).remove(RELOAD_IS_DUE)?;
    }
    Ok(())
}

fn keep_exactly(writer: &mut Writer, dir: &str, gates: &Gates) -> Result<()> {
    let (host, program) = (writer.host, program(writer.host)?);
    let existing = host.list(dir)?.into_iter().filter_map(|name| name.strip_suffix(".d").map(str::to_owned));
    for unit in existing.chain(gates.keys().cloned()).collect::<BTreeSet<_>>() {
        let path = format!("{dir}/{unit}.d/{DROP_IN}");
        let (old, new) = (host.read_text(&path)?, gates.get(&unit).map(|mounts| render(&program, &unit, mounts)));
        if old == new || new.is_none() && old.is_some_and(|old| !old.starts_with(BANNER)) {
            continue;
        }
        owe_a_reload(writer)?;
        match new {
            Some(text) => drop(writer.write(&path, text.as_str())?),
            None => writer.remove_with_its_dir(&path)?,
        }
    }
    Ok(())
}

/// `PartOf=` passes on a stop of the mount, and unlike `Requires=` neither starts it nor fails without it.
fn render(program: &str, unit: &str, mounts: &BTreeSet<String>) -> String {
    let order: String = mounts.iter().map(|mount| format!("After={mount}\nPartOf={mount}\n")).collect();
    let order = if order.is_empty() { order } else { format!("[Unit]\n{order}\n") };
    let environment =
        if unit == kubelet::UNIT { format!("EnvironmentFile=-{}\n", kubelet::ENV_FILE) } else { String::new() };
    let after_stop =
        if mounts.is_empty() { String::new() } else { format!("ExecStopPost=-+{program} gate stopped {unit}\n") };
    format!("{BANNER}{order}[Service]\n{environment}ExecStartPre=+{program} gate check {unit}\n{after_stop}")
}

/// The binary that will be there at the next boot, which need not be the one that is running.
fn program(host: &Host) -> Result<String> {
    let running = || std::env::current_exe().ok().filter(|_| host.is_live())?.to_str().map(str::to_owned);
    Ok(installed_program(host)?
        .or_else(|| running().filter(|path| is_plain(path)))
        .unwrap_or_else(|| PACKAGED_PROGRAM.into()))
}

pub fn installed_program(host: &Host) -> Result<Option<String>> {
    let command = Service::load(host, SERVICE)?.map(|service| service.exec_start).unwrap_or_default();
    // A drop-in may have put a wrapper in front.
    Ok(without_shell(command).into_iter().find(|path| is_plain(path) && path.ends_with("/novanode")))
}

fn is_plain(path: &str) -> bool {
    path.starts_with('/') && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c))
}
