//! Makes cloud.conf, the config file of the OpenStack cloud controller (OCCM) and of Cinder CSI.
//!
//! Its content comes from three places: the `credentials`, the `sections` of our own config, and what the node knows
//! about itself. The result goes into a `file` on the node, or into a Kubernetes `secret`.

mod credentials;
mod file;
mod go_values;
pub mod keys;
pub mod secret;
mod sections;

#[cfg(any(test, feature = "fuzzing"))]
pub use credentials::fuzz;
pub use credentials::{CredentialSource, Credentials};
pub use file::{Outcome, region_mismatch_warning, update};

use crate::config::{Config, Source};
use crate::formats::gcfg::Document;
use crate::identity::{DriveUse, Identity};
use crate::sys::Host;
use anyhow::Result;

/// The keys of `[Global]` that name a file, which the controllers open inside their pod.
const FILE_KEYS: [&str; 3] = ["ca-file", "cert-file", "key-file"];

/// The bit of a file's mode that lets every user read it.
const WORLD_READABLE: u32 = 0o004;

/// The content of a cloud.conf, with what a person should know about it.
pub struct CloudConf {
    document: Document,
    /// The files that the credentials name, less those that `sections` overrides.
    named_files: Vec<NamedFile>,
    pub warnings: Vec<String>,
}

/// A certificate or a key that the credentials name.
struct NamedFile {
    /// One of `FILE_KEYS`.
    key: &'static str,
    path: String,
    /// Where the path leads: below `--root` only if the credentials came from there.
    host: Host,
}

impl CloudConf {
    /// The cloud.conf with the credentials that the config names, if it names any.
    pub fn configured(host: &Host, config: &Config) -> Result<Self> {
        let source = config.cloud_config.credentials.clone().map(CredentialSource::Files);

        Self::new(host, config, source.as_ref())
    }

    /// The cloud.conf with the config's sections, and with the credentials from `source` or else none.
    pub fn new(host: &Host, config: &Config, source: Option<&CredentialSource>) -> Result<Self> {
        let region = sections::region(config)?;
        let mut conf = Self { document: Document::default(), named_files: Vec::new(), warnings: Vec::new() };

        if let Some(source) = source {
            conf.add_credentials(config, Credentials::load(host, source, region)?)?;
        } else if let Some(region) = region {
            conf.document.add("Global", None, "region", region)?;
        }

        let warnings = sections::add(&mut conf.document, config)?;
        conf.warnings.extend(warnings);
        Ok(conf)
    }

    /// Adds what only the node knows, and warns of what would go wrong on this node.
    pub fn for_node(mut self, config: &Config, identity: &Identity) -> Result<Self> {
        if self.document.get("Metadata", "search-order").is_none() {
            let order = search_order(config, identity);
            log::debug!("the search order for cloud.conf is {order}");
            self.document.add("Metadata", None, "search-order", order)?;
        }

        let mode = config.cloud_config.mode.0;
        if self.document.holds_secret() && mode & WORLD_READABLE != 0 {
            self.warnings.push(format!(
                "mode {mode:04o} lets every user read the secret in cloud.conf; give a pod access with `owner` instead"
            ));
        }

        for NamedFile { key, path, host } in &self.named_files {
            if !host.exists(path) {
                self.warnings.push(format!("{key} {path} is not on this node; the controllers need it in their pods"));
            }
        }

        Ok(self)
    }

    /// The text of the file, secrets included.
    pub fn text(&self) -> String {
        self.document.render()
    }

    /// Puts the credentials into `[Global]`, except for the keys that `sections` sets there.
    fn add_credentials(&mut self, config: &Config, credentials: Credentials) -> Result<()> {
        sections::refuse_second_login(config)?;
        self.warnings.extend(credentials.warnings);

        for (key, value) in credentials.settings {
            // The region is known to be the same in both, and `sections::add` leaves it out.
            if key != "region" && sections::sets_global(config, key) {
                log::debug!("the config's sections override the {key} of the credentials");
                continue;
            }

            self.document.add("Global", None, key, &value)?;
            if FILE_KEYS.contains(&key) {
                self.named_files.push(NamedFile { key, path: value, host: credentials.files.clone() });
            }
        }

        Ok(())
    }
}

/// Checks the `cloud-config` part of a config, without reading any credentials.
pub fn check(host: &Host, config: &Config) -> Result<()> {
    CloudConf::new(host, config, None)?;

    if config.cloud_config.credentials.is_some() {
        sections::refuse_second_login(config)?;
    }
    Ok(())
}

/// What is doubtful in a part that passes `check`.
///
/// A fault in the credentials is only a warning, since a config is often checked on a machine that lacks them.
pub fn warnings(host: &Host, config: &Config) -> Vec<String> {
    let error = match CloudConf::configured(host, config) {
        Ok(complete) => return complete.warnings,
        Err(error) => error,
    };

    let mut warnings = CloudConf::new(host, config, None).map(|conf| conf.warnings).unwrap_or_default();
    warnings.push(format!("`boot` could not write cloud.conf here: {error:#}"));
    warnings
}

/// The order in which the controllers should look for this node's identity.
///
/// The drive is left out where there is none, since Cinder CSI would take any volume with its label for one.
fn search_order(config: &Config, identity: &Identity) -> &'static str {
    let may_ask_service = config.identity.sources.contains(&Source::MetadataService);

    match identity.drive {
        DriveUse::Never => "metadataService",
        DriveUse::First if may_ask_service => "configDrive,metadataService",
        DriveUse::Last if may_ask_service => "metadataService,configDrive",
        DriveUse::First | DriveUse::Last => "configDrive",
    }
}
