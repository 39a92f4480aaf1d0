//! Gives the kubelet its provider ID, in the way that its installer allows.
//!
//! This runs in `boot` and again at each start of the unit, because installers and users write their own
//! settings after `boot`, and those must win.

mod config_dir;
mod credentials;
mod flags;
mod kubeadm;
mod rancher;
mod root_dir;
mod theirs;

pub use credentials::Inheritance;
pub use flags::Flags;
pub use kubeadm::{ENV_FILE, UNIT};
pub use root_dir::root_dirs;

use crate::config::{Config, Flavor};
use crate::exit::stop;
use crate::formats::unit_file::Service;
use crate::identity::Identity;
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use credentials::Credentials;
use std::path::PathBuf;
use theirs::Theirs;

/// Every unit that runs a kubelet, with the flavor that `auto` takes it for.
pub const UNITS: [(&str, Flavor); 5] = [
    (UNIT, Flavor::Kubeadm),
    ("k3s.service", Flavor::K3s),
    ("k3s-agent.service", Flavor::K3s),
    ("rke2-server.service", Flavor::Rke2),
    ("rke2-agent.service", Flavor::Rke2),
];

/// Starts every file that this module writes, and is how it knows them again.
const BANNER: &str = "# Written by novanode, again at each start. Edits are lost.\n";

/// The units that wait for an identity, installed or not.
pub fn gated_units(flavor: Flavor) -> impl Iterator<Item = &'static str> {
    let is_gated = move |(unit, own): &(&str, Flavor)| {
        [Flavor::Auto, *own].contains(&flavor) || flavor == Flavor::ConfigDir && *unit == UNIT
    };
    UNITS.into_iter().filter(is_gated).map(|(unit, _)| unit)
}

/// What this instance's kubelet should be told.
struct Wanted<'a> {
    config: &'a Config,
    identity: &'a Identity,
    provider_id: String,
}

impl Wanted<'_> {
    /// The flags to add, without their dashes.
    fn flags(&self, theirs: &Theirs) -> Vec<String> {
        let provider_id = theirs.provider_id.is_none().then(|| format!("provider-id={}", self.provider_id));
        let external = self.config.kubelet.external_cloud_provider && theirs.cloud_provider.is_none();
        provider_id.into_iter().chain(external.then(|| "cloud-provider=external".into())).collect()
    }
}

/// What an installer's module makes of one unit.
struct Proposal {
    theirs: Theirs,
    credentials: Credentials,
    file: PathBuf,
    /// None if the file is not needed.
    content: Option<String>,
    /// Why what we write would not reach the kubelet.
    obstacle: Option<String>,
    warnings: Vec<String>,
}

pub struct HandOff {
    pub unit: &'static str,
    pub reached: bool,
    pub message: String,
    pub warnings: Vec<String>,
    proposal: Proposal,
}

impl HandOff {
    /// None if the unit is not installed and nothing can be prepared for it.
    pub fn observe(host: &Host, config: &Config, identity: &Identity, unit: &'static str) -> Result<Option<Self>> {
        let wanted = Wanted { config, identity, provider_id: identity.provider_id(config.provider_id_region()) };
        let service = Service::load(host, unit)?;
        let is_installed = service.is_some();
        let flavor = match config.kubelet.flavor {
            Flavor::Auto => {
                UNITS.into_iter().find(|(other, _)| *other == unit).map_or(Flavor::None, |(_, flavor)| flavor)
            }
            chosen => chosen,
        };
        let proposal = match (flavor, service) {
            (Flavor::Kubeadm, Some(service)) => kubeadm::propose(host, &wanted, service)?,
            (Flavor::ConfigDir, service) => config_dir::propose(host, &wanted, service)?,
            (Flavor::K3s | Flavor::Rke2, service)
                if service.is_some() || rancher::is_expected(host, config, flavor, unit) =>
            {
                rancher::propose(host, &wanted, flavor, unit, service)?
            }
            _ => return Ok(None),
        };
        let mut warnings = proposal.warnings.clone();
        warnings.extend(proposal.theirs.judge(&wanted, unit, proposal.credentials.has_joined)?);
        if let (Flavor::K3s | Flavor::Rke2, Some(why), false) =
            (flavor, &proposal.obstacle, proposal.credentials.has_joined)
        {
            stop!(Refused, "holding {unit}, which would register without its provider ID: {why}");
        }
        let message = match (&proposal.obstacle, &proposal.theirs.provider_id) {
            (Some(why), _) => format!("cannot give {unit} its provider ID: {why}"),
            (None, Some(theirs)) => format!("{unit} keeps the provider ID from {}", theirs.origin),
            (None, None) if !is_installed => format!(
                "the provider ID is ready for {unit}, which is not installed; a unit of another name reads it too, but has no gate"
            ),
            (None, None) => format!("{unit} starts with provider ID {}", wanted.provider_id),
        };
        Ok(Some(Self { unit, reached: proposal.obstacle.is_none(), message, warnings, proposal }))
    }

    pub fn apply(&self, writer: &mut Writer, identity: &Identity, inheritance: Inheritance) -> Result<()> {
        self.proposal.credentials.claim(writer, identity, self.unit, inheritance)?;
        match &self.proposal.content {
            Some(content) => writer.write(&self.proposal.file, format!("{BANNER}{content}").as_str()).map(drop),
            None => writer.remove(&self.proposal.file).map(drop),
        }
    }

    pub fn has_credentials(&self) -> bool {
        self.proposal.credentials.file.is_some()
    }

    /// Whether a kubelet that is already running as `pid` lacks what it would get at its next start.
    pub fn is_missed_by(&self, host: &Host, pid: u32, changed: bool) -> bool {
        let Ok(Some(command)) = host.read_text(format!("/proc/{pid}/cmdline")) else { return false };
        let has_flag = command.split('\0').any(|word| word.starts_with("--provider-id"));
        let is_by_flag = self.proposal.file == std::path::Path::new(ENV_FILE);
        self.reached && self.proposal.theirs.provider_id.is_none() && if is_by_flag { !has_flag } else { changed }
    }
}

/// Where each kind of kubelet may have our record of whose credentials it holds, as far as can be told.
pub fn credential_records(host: &Host) -> Vec<String> {
    let credentials = |(unit, flavor): (&str, Flavor)| {
        let service = Service::load(host, unit).ok()?.unwrap_or_default();
        match flavor {
            Flavor::Kubeadm => Some(Credentials::of_kubelet(host, &kubeadm::observe(host, &service).ok()?.1)),
            _ => rancher::credentials(host, flavor, &service).ok(),
        }
    };
    UNITS.into_iter().filter_map(credentials).map(|credentials| credentials.record.path.into_owned()).collect()
}

/// Removes files of a flavor that is no longer chosen. With no gate to renew them, they would outlive a snapshot.
pub fn withdraw(writer: &mut Writer, old: &[&Config], new: Option<&Config>) -> Result<()> {
    let drop_in = |config: &Config| (config.kubelet.flavor == Flavor::ConfigDir).then(|| config_dir::file(config));
    let mut files: Vec<PathBuf> = old.iter().copied().filter_map(drop_in).collect();
    files.retain(|file| Some(file) != new.and_then(drop_in).as_ref());
    for (unit, flavor) in UNITS {
        if new.is_none_or(|new| ![Flavor::Auto, flavor].contains(&new.kubelet.flavor)) {
            files.push(match flavor {
                Flavor::Kubeadm => ENV_FILE.into(),
                _ => rancher::file(writer.host, flavor, unit)?,
            });
        }
    }
    files.sort();
    files.dedup();
    for file in files {
        if writer.host.starts_with(&file, BANNER) {
            writer.remove(file)?;
        }
    }
    Ok(())
}
