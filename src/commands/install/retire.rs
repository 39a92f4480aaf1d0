//! Ends novanode's part in running the node. The data is provided for before any gate comes down.

use super::{Removal, files};
use crate::config::{self, Config, Flavor, Roster, Volume, Volumes};
use crate::exit::stop;
use crate::formats::unit_file::Service;
use crate::identity::CURRENT;
use crate::kubelet;
use crate::services::own_units::{self, SERVICE};
use crate::services::{drop_in, holds, static_units};
use crate::state::catalog::{HOLDS_DIR, LOCKS_DIR, RUNTIME_DIR, STATUS_DIR};
use crate::state::lock::{Lock, LockName};
use crate::state::{applied_config, udev_copies};
use crate::step_report::StepReport;
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use anyhow::{Context, Result};

/// The caller holds the config lock.
pub fn retire(writer: &mut Writer, removal: Removal) -> Result<StepReport> {
    let host = writer.host;
    let configs = Configs::read(host);
    let volumes = configs.volumes();

    // Not in the middle of a format or a copy.
    let mut idle = Vec::new();
    for name in volumes.keys() {
        idle.push(Lock::exclusive(host, LockName::Volume(name))?);
    }

    // Otherwise this is a second removal, and what the first one left is better informed.
    let is_in_charge = Service::is_installed(host, SERVICE) || drop_in::exist(host)?;
    if is_in_charge && removal == Removal::KeepData && volumes.is_empty() {
        configs.refuse_if_unreadable()?;
    }
    stop_our_units(host)?;

    let mut report = StepReport::default();
    if removal == Removal::Purge {
        static_units::purge(writer, &volumes, &mut report)?;
    } else if is_in_charge {
        static_units::leave(writer, &volumes, &mut report).context("novanode stays in charge")?;
    }
    static_units::links::keep_those_in_use(writer, &mut report)?;

    drop_in::remove_all(writer)?;
    drop_in::reload_if_due(host)?;
    withdraw_provider_id(writer, &configs, &mut report)?;
    for (unit, _) in holds::all(host)? {
        report.warnings.push(format!("{unit} was held at its gate, and no longer is"));
    }

    // Never recursively: volumes are mounted in there. The locks stay, since we hold them.
    for dir in [RUNTIME_DIR, HOLDS_DIR, STATUS_DIR] {
        writer.remove_files_in(dir)?;
    }
    udev_copies::remove_all(host)?;
    Ok(report)
}

/// Removes the last of /run/novanode, which an image would otherwise keep.
pub fn remove_runtime_dir(host: &Host) -> Result<()> {
    let mut writer = Writer::new(host, RunMode::Act);

    writer.remove_files_in(LOCKS_DIR)?;
    writer.remove_files_in(RUNTIME_DIR)
}

/// Every account of the config. Any of them may be missing or damaged at a removal.
struct Configs {
    in_force: Result<Option<Config>>,
    saved: Result<Option<Config>>,
    files: Result<Option<Config>>,
}

impl Configs {
    fn read(host: &Host) -> Self {
        Self {
            in_force: applied_config::config_in_force(host),
            saved: applied_config::for_later_boots(host).map(|applied| applied.map(|applied| applied.config)),
            files: Config::load(host, None).map(Some),
        }
    }

    /// Those that can be read, the most binding first.
    fn readable(&self) -> Vec<&Config> {
        [&self.in_force, &self.saved, &self.files].into_iter().flatten().flatten().collect()
    }

    /// The volumes as they are mounted now, and where they are not, as the next boot would have had them.
    fn volumes(&self) -> Volumes {
        let mut roster = Roster::default();

        for (name, volume) in self.readable().into_iter().flat_map(|config| &config.volumes) {
            let would_last = may_keep(&self.saved, name, volume) || may_keep(&self.files, name, volume);
            if volume.is_to_be_mounted() && would_last && !roster.has(name) {
                // This fails where an earlier one has that disk or path, which then wins.
                let _ = roster.admit(name, volume);
            }
        }
        roster.to_volumes()
    }

    /// Refuses if there is an applied config, and no copy of it can be read.
    fn refuse_if_unreadable(&self) -> Result<()> {
        match (&self.in_force, &self.saved) {
            (Err(error), Err(_) | Ok(None)) | (Ok(None), Err(error)) => stop!(
                Refused,
                "cannot tell which volumes need a mount unit: {error:#}\n\
                 declare them in the config, or remove that file if there are none, and try again"
            ),
            _ => Ok(()),
        }
    }
}

/// False only where a config can be read, and has neither the volume's name nor its disk or path.
fn may_keep(config: &Result<Option<Config>>, name: &str, volume: &Volume) -> bool {
    match config {
        Ok(Some(config)) => config::is_declared_in(&config.volumes, name, volume),
        _ => true,
    }
}

fn stop_our_units(host: &Host) -> Result<()> {
    if let Some(systemd) = host.systemd() {
        for unit in files::stoppable_units().filter(|unit| Service::is_installed(host, unit)) {
            let pattern = unit.replace('@', "@*");
            systemd.stop_alone(&pattern)?;
            // So that none stays listed as failed. This fails for a unit that is not loaded, which has not failed either.
            let _ = systemd.reset_failed(&pattern);
        }
    }

    if own_units::is_boot_running(host)? {
        stop!(NotYet, "a `novanode boot` is still running; end it, and try again");
    }
    Ok(())
}

fn withdraw_provider_id(writer: &mut Writer, configs: &Configs, report: &mut StepReport) -> Result<()> {
    let configs = configs.readable();
    let _lock = Lock::exclusive(writer.host, LockName::Kubelet)?;
    kubelet::withdraw(writer, &configs, None)?;

    if CURRENT.exists(writer.host)
        && let Some(Config { kubelet, .. }) = configs.first()
        && kubelet.external_cloud_provider
        && !matches!(kubelet.flavor, Flavor::None | Flavor::ConfigDir)
    {
        report.warnings.push(
            "from its next start, the kubelet gets neither --provider-id nor --cloud-provider=external from novanode\n\
             a Node keeps its provider ID, but add the second to the kubelet's own flags"
                .into(),
        );
    }
    Ok(())
}
