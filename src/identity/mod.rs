//! Which instance this is.

mod document;
mod drive;
mod pace;
mod race;
mod search;
mod service;
pub mod survey;

pub use document::{Instance, TaggedDisk};
#[cfg(any(test, feature = "fuzzing"))]
pub use drive::fuzz;
pub use search::{Overrides, Search};

use crate::config::Source;
use crate::formats::env_file::assignment;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// Found since the kernel started. Gates open on it.
pub const CURRENT: StateFile<Identity> = StateFile::new(catalog::CURRENT_IDENTITY);
/// From an earlier boot, or from the server that this one's image was made of.
pub const SAVED: StateFile<Identity> = StateFile::new(catalog::SAVED_IDENTITY);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    #[serde(flatten)]
    pub instance: Instance,
    pub source: Source,
    #[serde(rename = "config_drive")]
    pub drive: DriveUse,
}

/// Where the config drive belongs in Cinder CSI's search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DriveUse {
    First,
    Last,
    Never,
}

impl Identity {
    pub fn provider_id(&self, region: Option<&str>) -> String {
        format!("openstack://{}/{}", region.unwrap_or_default(), self.instance.uuid)
    }

    pub fn describe_source(&self) -> &'static str {
        match self.source {
            Source::ConfigDrive => "the config drive",
            Source::MetadataService => "the metadata service",
            Source::Saved => "the saved identity",
            Source::Dmi => "the firmware",
        }
    }

    /// The text of node.env. Every variable is there, so that `set -u` is safe.
    pub fn environment(&self, provider_id: &str, region: Option<&str>) -> String {
        let Instance { uuid, name, hostname, availability_zone, project_id, .. } = &self.instance;
        let variables = [
            ("NOVANODE_INSTANCE_ID", Some(uuid.as_str())),
            ("NOVANODE_PROVIDER_ID", Some(provider_id)),
            ("NOVANODE_NAME", name.as_deref()),
            ("NOVANODE_HOSTNAME", hostname.as_deref()),
            ("NOVANODE_AVAILABILITY_ZONE", availability_zone.as_deref()),
            ("NOVANODE_PROJECT_ID", project_id.as_deref()),
            ("NOVANODE_REGION", region),
        ];
        let lines = variables.map(|(name, value)| assignment(name, value.unwrap_or_default()));
        format!("# Written by `novanode boot`.\n{}", lines.concat())
    }
}

/// The instance that this root disk last ran as.
pub fn last_known(host: &Host) -> Option<Uuid> {
    [CURRENT, SAVED].iter().find_map(|file| file.load(host).ok()?).map(|identity| identity.instance.uuid)
}

/// Keeps an identity for later boots. A copy from its own source is never replaced by a poorer one.
pub fn save(writer: &mut Writer, identity: &Identity) -> Result<()> {
    let is_saved = || {
        SAVED
            .load(writer.host)
            .is_ok_and(|saved| saved.is_some_and(|saved| saved.instance.uuid == identity.instance.uuid))
    };
    if matches!(identity.source, Source::Saved | Source::Dmi) && is_saved() {
        Ok(())
    } else {
        SAVED.save(writer, identity).map(drop)
    }
}

/// Why a source gave no identity.
#[derive(Clone, Debug, PartialEq)]
struct Miss {
    reason: String,
    /// Waiting will not change it.
    lasting: bool,
}

impl Miss {
    fn for_now(reason: impl Display) -> Self {
        Self { reason: format!("{reason:#}"), lasting: false }
    }

    fn for_good(reason: impl Display) -> Self {
        Self { lasting: true, ..Self::for_now(reason) }
    }
}
