//! Gives the kubelet its provider ID, in the way that its installer allows. We call that the hand-off.
//!
//! It runs in `boot` and again at each start of the unit, because installers and users write their own settings after
//! `boot`, and those must win.
//!
//! Start with `hand_off`. It asks the module for the installer (`kubeadm`, `config_dir` or `rancher`) which file to
//! write, checks what the user has set (`user_settings`), and holds a clone back (`credentials`).

mod config_dir;
mod credentials;
mod flags;
mod hand_off;
mod kubeadm;
mod proposal;
mod rancher;
mod rancher_config;
mod root_dir;
mod user_settings;

pub use credentials::Inheritance;
pub use flags::Flags;
pub use hand_off::HandOff;
pub use kubeadm::{ENV_FILE, UNIT};
pub use proposal::Wanted;
pub use root_dir::root_dirs;
pub use user_settings::config_files;

use crate::config::{Config, Flavor};
use crate::formats::unit_file::Service;
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use credentials::Credentials;
use rancher_config::RancherConfig;
use std::path::PathBuf;

/// Every unit that runs a kubelet, with the flavor that `auto` takes it for.
pub const UNITS: [(&str, Flavor); 5] = [
    (UNIT, Flavor::Kubeadm),
    ("k3s.service", Flavor::K3s),
    ("k3s-agent.service", Flavor::K3s),
    ("rke2-server.service", Flavor::Rke2),
    ("rke2-agent.service", Flavor::Rke2),
];

/// The first line of every file that the hand-off writes, by which it knows them again.
const BANNER: &str = "# Written by novanode, again at each start. Edits are lost.\n";

/// The units that wait for an identity under this flavor, whether they are installed or not.
pub fn gated_units(flavor: Flavor) -> impl Iterator<Item = &'static str> {
    let mut units = Vec::new();

    for (unit, own_flavor) in UNITS {
        let is_gated = match flavor {
            Flavor::Auto => true,
            Flavor::ConfigDir => unit == UNIT,
            chosen => chosen == own_flavor,
        };
        if is_gated {
            units.push(unit);
        }
    }

    units.into_iter()
}

/// Whether the user gives a node IP, which then wins, to `only` that unit or else to every kubelet that is installed.
///
/// Settings that cannot be read count as giving none.
pub fn has_own_node_ip(host: &Host, config: &Config, only: Option<&str>) -> bool {
    let mut answers = Vec::new();

    for (unit, flavor) in UNITS {
        let counts =
            only.is_none_or(|only| only == unit) && gated_units(config.kubelet.flavor).any(|gated| gated == unit);
        if counts {
            answers.extend(unit_has_own_node_ip(host, unit, flavor).unwrap_or(Some(false)));
        }
    }
    !answers.is_empty() && !answers.contains(&false)
}

/// None if the unit is not installed.
fn unit_has_own_node_ip(host: &Host, unit: &str, flavor: Flavor) -> Result<Option<bool>> {
    let Some(service) = Service::load(host, unit)? else { return Ok(None) };

    let settings = match flavor {
        Flavor::Kubeadm => kubeadm::Setup::read(host, &service)?.user_settings,
        _ => rancher::user_settings(host, &RancherConfig::read(host, flavor, &service)?, unit)?,
    };
    Ok(Some(settings.has_node_ip))
}

/// The paths at which each kind of kubelet may have our record of whose credentials it holds.
///
/// A kubelet whose files cannot be read is left out.
pub fn credential_records(host: &Host) -> Vec<String> {
    let mut paths = Vec::new();

    for (unit, flavor) in UNITS {
        match credentials_of(host, unit, flavor) {
            Ok(credentials) => paths.push(credentials.record.path.into_owned()),
            Err(error) => log::debug!("cannot tell where {unit} keeps its credentials: {error:#}"),
        }
    }

    paths
}

/// The credentials of a unit's kubelet. For a unit that is not installed, they are looked for in the usual place.
fn credentials_of(host: &Host, unit: &str, flavor: Flavor) -> Result<Credentials> {
    let service = Service::load(host, unit)?.unwrap_or_default();

    if flavor == Flavor::Kubeadm {
        let setup = kubeadm::Setup::read(host, &service)?;
        return Ok(Credentials::of_kubelet(host, &setup.flags));
    }
    rancher::credentials(host, flavor, &service)
}

/// Removes the files of each flavor that `new` does not choose, or of every flavor if there is no new config.
///
/// With no gate to renew them, they would outlive a snapshot and give a clone this instance's ID.
pub fn withdraw(writer: &mut Writer, old: &[&Config], new: Option<&Config>) -> Result<()> {
    for file in unwanted_files(writer.host, old, new)? {
        if writer.host.starts_with(&file, BANNER) {
            log::debug!("{} belongs to a kubelet flavor that is no longer chosen", file.display());
            writer.remove(file)?;
        }
    }
    Ok(())
}

/// The files that the hand-off may have written before, and that `new` has no use for.
fn unwanted_files(host: &Host, old: &[&Config], new: Option<&Config>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();

    let wanted_drop_in = new.and_then(config_dir::drop_in_if_chosen);
    for config in old {
        if let Some(drop_in) = config_dir::drop_in_if_chosen(config)
            && Some(&drop_in) != wanted_drop_in.as_ref()
        {
            files.push(drop_in);
        }
    }

    let new_flavor = new.map(|config| config.kubelet.flavor);
    for (unit, flavor) in UNITS {
        if new_flavor == Some(Flavor::Auto) || new_flavor == Some(flavor) {
            continue;
        }

        match flavor {
            Flavor::Kubeadm => files.push(ENV_FILE.into()),
            _ => files.push(rancher::drop_in(host, flavor, unit)?),
        }
    }

    files.sort();
    files.dedup();
    Ok(files)
}
