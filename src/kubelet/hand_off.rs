//! Decides the hand-off for one unit, and carries it out.

use super::credentials::Inheritance;
use super::proposal::{Proposal, Wanted};
use super::{BANNER, ENV_FILE, UNIT, UNITS, config_dir, kubeadm, rancher};
use crate::config::{Config, Flavor};
use crate::exit::stop;
use crate::formats::unit_file::Service;
use crate::identity::Identity;
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The decision on how one unit's kubelet gets its provider ID. Nothing is written before `apply`.
pub struct HandOff {
    pub unit: &'static str,
    /// Whether the kubelet will have a provider ID, either ours or the user's.
    pub reached: bool,
    /// A sentence that says which ID it will have, or why none.
    pub message: String,
    pub warnings: Vec<String>,
    /// The one that it gets from us.
    node_ip: Option<String>,
    proposal: Proposal,
}

impl HandOff {
    /// Reads the unit and its config files, and decides. It writes nothing.
    ///
    /// Returns None if the unit is not installed and nothing can be prepared for it. The error is `Refused` if the
    /// unit must be held, because it would register with a wrong ID or with none.
    pub fn observe(host: &Host, wanted: &Wanted, unit: &'static str) -> Result<Option<Self>> {
        let flavor = flavor_of(wanted.config, unit);
        let service = Service::load(host, unit)?;
        let is_installed = service.is_some();

        let Some(proposal) = propose(host, wanted, flavor, unit, service)? else {
            log::debug!("{unit} is not installed, and nothing is prepared for it");
            return Ok(None);
        };
        log::debug!("{unit} is taken for the flavor {flavor}, whose file is {}", proposal.file.display());

        let membership = proposal.credentials.membership;
        let mut warnings = proposal.warnings.clone();
        warnings.extend(proposal.warning_at_start.clone());
        warnings.extend(proposal.user_settings.check(wanted, unit, membership)?);

        if matches!(flavor, Flavor::K3s | Flavor::Rke2)
            && !membership.has_joined()
            && let Some(obstacle) = &proposal.obstacle
        {
            stop!(Refused, "holding {unit}, which would register without its provider ID: {obstacle}");
        }

        let mut message = if let Some(obstacle) = &proposal.obstacle {
            format!("cannot give {unit} its provider ID: {obstacle}")
        } else if let Some(setting) = &proposal.user_settings.provider_id {
            let unchecked =
                if setting.value.is_none() { ", which is worked out as it starts and not checked" } else { "" };
            format!("{unit} keeps the provider ID from {}{unchecked}", setting.origin)
        } else if is_installed {
            format!("{unit} starts with provider ID {}", wanted.provider_id)
        } else {
            format!(
                "the provider ID is ready for {unit}, which is not installed; \
                 a unit of another name reads it too, but has no gate"
            )
        };

        if wanted.node_ip.is_some() && proposal.user_settings.has_node_ip {
            message += "\nit keeps the node IP that you have set for it";
        }

        let node_ip = wanted.node_ip_for(&proposal.user_settings).map(String::from);
        Ok(Some(Self { unit, reached: proposal.obstacle.is_none(), message, warnings, node_ip, proposal }))
    }

    /// Checks whose credentials the kubelet holds, and then writes or removes our file.
    pub fn apply(&self, writer: &mut Writer, identity: &Identity, inheritance: Inheritance) -> Result<()> {
        let proposal = &self.proposal;
        self.claim_credentials(writer, identity, inheritance)?;

        write_or_remove(writer, &proposal.file, proposal.content.as_deref())?;
        if self.unit == UNIT && proposal.file != Path::new(ENV_FILE) {
            write_or_remove(writer, Path::new(ENV_FILE), proposal.flags_beside.as_deref())?;
        }
        Ok(())
    }

    /// The first half of `apply`.
    pub fn claim_credentials(&self, writer: &mut Writer, identity: &Identity, inheritance: Inheritance) -> Result<()> {
        self.proposal.credentials.claim(writer, identity, self.unit, inheritance)
    }

    /// Whether the kubelet has credentials that will still be its own once volumes are mounted at these paths.
    pub fn has_credentials_outside(&self, host: &Host, paths: &[PathBuf]) -> bool {
        self.proposal.credentials.are_outside(host, paths)
    }

    /// The warnings that hold even if the unit is never started.
    pub fn warnings_before_start(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        warnings.retain(|warning| Some(warning) != self.proposal.warning_at_start.as_ref());
        warnings
    }

    /// Whether the kubelet has credentials for a cluster, whoever they belong to.
    pub fn has_credentials(&self) -> bool {
        self.proposal.credentials.file.is_some()
    }

    /// Whether a kubelet that is already running as `pid` lacks what it would get at its next start.
    ///
    /// `applied_by` shows whether `apply` has just changed anything. That is the only sign where the ID is not a flag.
    pub fn running_kubelet_lacks_id(&self, applied_by: &Writer, pid: u32) -> bool {
        let host = applied_by.host;
        let Ok(Some(command_line)) = host.read_text(format!("/proc/{pid}/cmdline")) else { return false };

        let gets_our_id = self.reached && self.proposal.user_settings.provider_id.is_none();
        if !gets_our_id {
            return false;
        }

        let id_is_a_flag = self.proposal.file == Path::new(ENV_FILE);
        if id_is_a_flag {
            return !command_line.split('\0').any(|word| word.starts_with("--provider-id"));
        }
        applied_by.changes.iter().any(|change| change.path == self.proposal.file)
    }

    /// The node IP that a running kubelet would get at its next start, if `apply` has just changed what it gets.
    pub fn new_node_ip(&self, applied_by: &Writer) -> Option<&str> {
        if applied_by.changes.is_empty() { None } else { self.node_ip.as_deref() }
    }
}

fn write_or_remove(writer: &mut Writer, file: &Path, content: Option<&str>) -> Result<()> {
    match content {
        Some(content) => writer.write(file, format!("{BANNER}{content}").as_str())?,
        None => writer.remove(file)?,
    };
    Ok(())
}

/// The flavor that the config chooses, or under `auto` the one that goes with the unit's name.
fn flavor_of(config: &Config, unit: &str) -> Flavor {
    if config.kubelet.flavor != Flavor::Auto {
        return config.kubelet.flavor;
    }

    for (known_unit, flavor) in UNITS {
        if known_unit == unit {
            return flavor;
        }
    }
    Flavor::None
}

/// Asks the flavor's module what to write. `service` is None for a unit that is not installed.
fn propose(
    host: &Host,
    wanted: &Wanted,
    flavor: Flavor,
    unit: &str,
    service: Option<Service>,
) -> Result<Option<Proposal>> {
    let proposal = match flavor {
        Flavor::Kubeadm => {
            let Some(service) = service else { return Ok(None) };
            kubeadm::propose(host, wanted, service)?
        }
        Flavor::ConfigDir => config_dir::propose(host, wanted, service)?,
        Flavor::K3s | Flavor::Rke2 => {
            if service.is_none() && !rancher::is_expected(host, wanted.config, flavor, unit) {
                return Ok(None);
            }
            rancher::propose(host, wanted, flavor, unit, &service.unwrap_or_default())?
        }
        Flavor::Auto | Flavor::None => return Ok(None),
    };

    Ok(Some(proposal))
}
