//! The drop-ins that put a gate on other people's services. Callers that change them hold the config lock.

use super::dependents::Dependents;
use super::own_units::SERVICE;
use crate::config::Flavor;
use crate::config::applied::{AppliedConfig, Gates};
use crate::formats::unit_file::{DROP_IN, Environment, Service};
use crate::kubelet;
use crate::state::applied_config;
use crate::state::catalog::RELOAD_FLAG;
use crate::sys::Host;
use crate::sys::systemd::{LOCAL_UNITS, mount_unit, path_of_mount_unit};
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub const PACKAGED_PROGRAM: &str = "/usr/bin/novanode";
const UNITS_UNTIL_REBOOT: &str = "/run/systemd/system";
const BANNER: &str = "# Written by `novanode boot`. Edits are lost.\n";

/// Each gated service, with the mount units that it needs.
type DropIns = BTreeMap<String, BTreeSet<String>>;

/// Makes the drop-ins exactly those for these gates, and for the kubelets of these flavors, which need the identity.
pub fn install(writer: &mut Writer, gates: &Gates, flavors: &[Flavor]) -> Result<()> {
    let mut drop_ins = DropIns::new();
    for unit in flavors.iter().flat_map(|flavor| kubelet::gated_units(*flavor)) {
        drop_ins.entry(unit.into()).or_default();
    }
    for (unit, path) in gates.iter() {
        drop_ins.entry(unit.into()).or_default().insert(mount_unit(path));
    }

    if let Err(error) = keep_exactly(writer, LOCAL_UNITS, &drop_ins) {
        // Where /etc is full or read-only, the gates still go up for this boot.
        keep_exactly(writer, UNITS_UNTIL_REBOOT, &drop_ins)?;
        return Err(error);
    }
    keep_exactly(writer, UNITS_UNTIL_REBOOT, &DropIns::new())
}

/// Writes the drop-ins again as this program would, and takes none away.
pub fn renew(writer: &mut Writer, active: &AppliedConfig) -> Result<()> {
    let host = writer.host;
    let gates = installed_gates(host)?.and(&active.gates(&Dependents::new(host)));

    let mut flavors = vec![active.config.kubelet.flavor];
    if let Ok(Some(saved)) = applied_config::for_later_boots(host) {
        flavors.push(saved.config.kubelet.flavor);
    }
    install(writer, &gates, &flavors)
}

/// Gates every kubelet and etcd until the next reboot, for a node that has no config to go by.
pub fn hold_kubelets_and_etcd(writer: &mut Writer) -> Result<()> {
    let units = kubelet::gated_units(Flavor::Auto).chain(["etcd.service"]);

    keep_exactly(writer, UNITS_UNTIL_REBOOT, &units.map(|unit| (unit.into(), BTreeSet::new())).collect())
}

pub fn remove_all(writer: &mut Writer) -> Result<()> {
    keep_exactly(writer, LOCAL_UNITS, &DropIns::new())?;
    keep_exactly(writer, UNITS_UNTIL_REBOOT, &DropIns::new())
}

/// Whether any service has a gate.
pub fn exist(host: &Host) -> Result<bool> {
    Ok(!installed(host, LOCAL_UNITS)?.is_empty() || !installed(host, UNITS_UNTIL_REBOOT)?.is_empty())
}

/// The gates on volumes that the drop-ins stand for. They are a record that outlasts the loss of any other.
pub fn installed_gates(host: &Host) -> Result<Gates> {
    let mut gates = Gates::default();

    for dir in [LOCAL_UNITS, UNITS_UNTIL_REBOOT] {
        for (unit, text) in installed(host, dir)? {
            for path in text.lines().filter_map(|line| path_of_mount_unit(line.strip_prefix("PartOf=")?)) {
                gates.insert(&unit, &path);
            }
        }
    }
    Ok(gates)
}

/// Notes that systemd has to read its units again. Call it before the change, so that a kill cannot lose the reload.
pub fn owe_a_reload(writer: &Writer) -> Result<()> {
    if writer.host.systemd().is_some() {
        Writer::new(writer.host, writer.mode).write(RELOAD_FLAG, "")?;
    }
    Ok(())
}

pub fn reload_if_due(host: &Host) -> Result<()> {
    if let Some(systemd) = host.systemd()
        && host.exists(RELOAD_FLAG)
    {
        systemd.reload()?;
        Writer::new(host, RunMode::Act).remove(RELOAD_FLAG)?;
    }
    Ok(())
}

/// The text of each of our drop-ins in a directory of units, by its service.
fn installed(host: &Host, dir: &str) -> Result<BTreeMap<String, String>> {
    let mut drop_ins = BTreeMap::new();

    for name in host.list(dir)? {
        if let Some(unit) = name.strip_suffix(".d")
            && let Some(text) = host.read_text(path_in(dir, unit))?
            && text.starts_with(BANNER)
        {
            drop_ins.insert(unit.to_owned(), text);
        }
    }
    Ok(drop_ins)
}

fn path_in(dir: &str, unit: &str) -> String {
    format!("{dir}/{unit}.d/{DROP_IN}")
}

fn keep_exactly(writer: &mut Writer, dir: &str, wanted: &DropIns) -> Result<()> {
    let existing = installed(writer.host, dir)?;
    let program = lasting_program(writer.host)?;

    for (unit, mounts) in wanted {
        let text = render(&program, unit, mounts);
        if existing.get(unit) != Some(&text) {
            owe_a_reload(writer)?;
            writer.write(path_in(dir, unit), text.as_str())?;
        }
    }

    for unit in existing.keys().filter(|unit| !wanted.contains_key(*unit)) {
        owe_a_reload(writer)?;
        writer.remove_with_its_dir(path_in(dir, unit))?;
    }
    Ok(())
}

fn render(program: &str, unit: &str, mounts: &BTreeSet<String>) -> String {
    let mut text = BANNER.to_owned();

    if !mounts.is_empty() {
        text += "[Unit]\n";
        // `PartOf=` passes on a stop of the mount, and unlike `Requires=` neither starts it nor fails without it.
        for mount in mounts {
            text += &format!("After={mount}\nPartOf={mount}\n");
        }
        text += "\n";
    }

    text += "[Service]\n";
    if unit == kubelet::UNIT {
        text += &format!("EnvironmentFile=-{}\n", kubelet::ENV_FILE);
    }
    text + &format!("ExecStartPre=+{program} gate check {unit}\nExecStopPost=-+{program} gate stopped {unit}\n")
}

/// The binary that will be there at the next boot, which need not be the one that is running.
fn lasting_program(host: &Host) -> Result<String> {
    if let Some(installed) = installed_program(host)? {
        return Ok(installed);
    }

    let running = std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
    Ok(if host.is_live() && is_plain(&running) { running } else { PACKAGED_PROGRAM.into() })
}

/// The binary that novanode.service runs.
pub fn installed_program(host: &Host) -> Result<Option<String>> {
    let command = Service::load(host, SERVICE)?.unwrap_or_default().command(&Environment::new());

    // A drop-in may have put a wrapper in front.
    Ok(command.into_iter().find(|path| is_plain(path) && path.ends_with("/novanode")))
}

/// Whether a path can stand in a unit without quoting.
fn is_plain(path: &str) -> bool {
    path.starts_with('/') && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c))
}
