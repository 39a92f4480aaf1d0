//! cloud.conf, for the OpenStack cloud controller and Cinder CSI.

mod credentials;
mod file;
mod gcfg;
pub mod keys;

pub use credentials::{CredentialSource, Credentials, global_settings};
pub use file::{Outcome, update};

use crate::config::{Config, Section, Source};
use crate::identity::{DriveUse, Identity};
use anyhow::Result;
use gcfg::Document;

/// Without an identity, the search order is left to the controllers' default.
pub fn render(config: &Config, identity: Option<&Identity>) -> Result<String> {
    let mut document = Document::default();
    if let Some(region) = &config.region {
        document.add("Global", None, "region", region)?;
    }
    for section in &config.cloud_config.sections {
        add_section(&mut document, section, config.region.as_deref())?;
    }
    if let Some(identity) = identity.filter(|_| document.get("Metadata", "search-order").is_none()) {
        document.add("Metadata", None, "search-order", search_order(config, identity))?;
    }
    Ok(document.render())
}

fn add_section(document: &mut Document, section: &Section, region: Option<&str>) -> Result<()> {
    let is_global = section.name.eq_ignore_ascii_case("Global") && section.subsection.is_none();
    for setting in &section.settings {
        for value in &setting.values {
            match region.filter(|_| is_global && setting.key.eq_ignore_ascii_case("region")) {
                Some(region) if region == value => {}
                Some(region) => {
                    return Err(setting.place.error(format!("this region is not the top-level one, {region}")));
                }
                None => document
                    .add(&section.name, section.subsection.as_deref(), &setting.key, value)
                    .map_err(|error| setting.place.error(error))?,
            }
        }
    }
    Ok(())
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
