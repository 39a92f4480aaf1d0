//! cloud.conf, for the OpenStack cloud controller and Cinder CSI.

mod credentials;
mod file;
pub mod keys;
pub mod secret;
mod sections;

#[cfg(any(test, feature = "fuzzing"))]
pub use credentials::fuzz;
pub use credentials::{CredentialSource, Credentials};
pub use file::{Outcome, other_region, update};

use crate::config::{Config, Source};
use crate::exit::Exit;
use crate::formats::gcfg::Document;
use crate::identity::{DriveUse, Identity};
use crate::sys::Host;
use anyhow::Result;

/// The keys of `[Global]` that name a file, which the controllers open inside their pod.
const FILE_KEYS: [&str; 3] = ["ca-file", "cert-file", "key-file"];

pub struct CloudConf {
    document: Document,
    /// Less the settings that `sections` overrides.
    credentials: Option<Credentials>,
    pub warnings: Vec<String>,
}

impl CloudConf {
    /// With the credentials that the config names, if any.
    pub fn configured(host: &Host, config: &Config) -> Result<Self> {
        Self::new(host, config, config.cloud_config.credentials.clone().map(CredentialSource::Files).as_ref())
    }

    pub fn new(host: &Host, config: &Config, source: Option<&CredentialSource>) -> Result<Self> {
        let region = sections::region(config)?;
        let mut credentials = source.map(|source| Credentials::load(host, source, region)).transpose()?;
        let mut document = Document::default();
        let mut warnings = Vec::new();
        if let Some(credentials) = &mut credentials {
            sections::refuse_second_login(config)?;
            warnings.append(&mut credentials.warnings);
            credentials.settings.retain(|(key, _)| *key == "region" || !sections::sets_global(config, key));
            credentials.settings.iter().try_for_each(|(key, value)| document.add("Global", None, key, value))?;
        } else if let Some(region) = region {
            document.add("Global", None, "region", region)?;
        }
        warnings.extend(sections::add(&mut document, config)?);
        Ok(Self { document, credentials, warnings })
    }

    /// Adds what only the node knows.
    pub fn for_node(mut self, config: &Config, identity: &Identity) -> Result<Self> {
        if self.document.get("Metadata", "search-order").is_none() {
            self.document.add("Metadata", None, "search-order", search_order(config, identity))?;
        }
        let mode = config.cloud_config.mode.0;
        if self.document.holds_secret() && mode & 0o004 != 0 {
            self.warnings.push(format!(
                "mode {mode:04o} lets every user read the secret in cloud.conf; give a pod access with `owner` instead"
            ));
        }
        let absent = self.files().filter(|(_, path, host)| !host.exists(path));
        let absent: Vec<String> = absent
            .map(|(key, path, _)| format!("{key} {path} is not on this node; the controllers need it in their pods"))
            .collect();
        self.warnings.extend(absent);
        Ok(self)
    }

    pub fn text(&self) -> String {
        self.document.render()
    }

    /// The key, path and whereabouts of each file that the credentials name.
    fn files(&self) -> impl Iterator<Item = (&'static str, &str, &Host)> {
        self.credentials.iter().flat_map(|Credentials { settings, files, .. }| {
            let named = settings.iter().filter(|(key, _)| FILE_KEYS.contains(key));
            named.map(move |(key, path)| (*key, path.as_str(), files))
        })
    }
}

/// Returns the warnings. A fault in the credentials is only that: a config is often checked where they are not.
pub fn check(host: &Host, config: &Config) -> Result<Vec<String>> {
    let bad = |error| Exit::BadInput.because(error);
    let mut warnings = CloudConf::new(host, config, None).map_err(bad)?.warnings;
    if config.cloud_config.credentials.is_some() {
        sections::refuse_second_login(config).map_err(bad)?;
        match CloudConf::configured(host, config) {
            Ok(complete) => warnings = complete.warnings,
            Err(error) => warnings.push(format!("`boot` could not write cloud.conf here: {error:#}")),
        }
    }
    Ok(warnings)
}

/// Leaves the drive out where there is none, since CSI would take any volume with its label for one.
fn search_order(config: &Config, identity: &Identity) -> &'static str {
    match identity.drive {
        DriveUse::Never => "metadataService",
        _ if !config.identity.sources.contains(&Source::MetadataService) => "configDrive",
        DriveUse::First => "configDrive,metadataService",
        DriveUse::Last => "metadataService,configDrive",
    }
}
