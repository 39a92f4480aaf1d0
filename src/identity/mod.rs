//! Finds out which Nova instance this machine is.
//!
//! There are four sources. The config drive (`drive`) and the metadata service (`service`) both hold Nova's
//! meta_data.json (`document`), and either may be slow or absent, so they are asked from threads (`race`). The saved
//! identity and the firmware (`local`) answer at once.
//!
//! Start with `search`, which holds the rule that chooses among them. `survey` asks them all, for `doctor`.

mod answers;
mod document;
mod drive;
mod local;
mod miss;
mod pace;
mod race;
mod remote;
mod search;
mod service;
pub mod survey;

pub use document::{Instance, TaggedDisk, is_pci_address};
#[cfg(any(test, feature = "fuzzing"))]
pub use drive::fuzz;
pub use drive::{Fat, Image, LABEL as CONFIG_DRIVE_LABEL};
pub use search::{Overrides, Search};

use crate::config::Source;
use crate::formats::env_file;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The identity that was found since the kernel started. Gates open on it.
pub const CURRENT: StateFile<Identity> = StateFile::new(catalog::CURRENT_IDENTITY);

/// The identity from an earlier boot, or from the server that this one's image was made of.
pub const SAVED: StateFile<Identity> = StateFile::new(catalog::SAVED_IDENTITY);

/// The instance that this machine is, and how we learned it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// What the source said.
    #[serde(flatten)]
    pub instance: Instance,
    /// The source that said it.
    pub source: Source,
    /// Whether Cinder CSI should read the config drive.
    #[serde(rename = "config_drive")]
    pub drive: DriveUse,
}

/// Where the config drive belongs in Cinder CSI's own search for the identity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DriveUse {
    /// Before the metadata service: CSI will find the drive that we read.
    First,
    /// After the metadata service: a Cinder volume has the same label, and CSI may read that one.
    Last,
    /// Nowhere: we read no drive that CSI could find.
    Never,
}

impl Identity {
    /// The ID by which the cloud controller finds this server. With a region, it has the regional form.
    pub fn provider_id(&self, region: Option<&str>) -> String {
        format!("openstack://{}/{}", region.unwrap_or_default(), self.instance.uuid)
    }

    /// The source, as words for a message.
    pub fn describe_source(&self) -> &'static str {
        match self.source {
            Source::ConfigDrive => "the config drive",
            Source::MetadataService => "the metadata service",
            Source::Saved => "the saved identity",
            Source::Dmi => "the firmware",
        }
    }

    /// The text of node.env. Every variable is there, even if empty, so that `set -u` is safe.
    pub fn environment(&self, provider_id: &str, region: Option<&str>) -> String {
        let instance = &self.instance;
        let uuid = instance.uuid.to_string();
        let variables = [
            ("NOVANODE_INSTANCE_ID", Some(uuid.as_str())),
            ("NOVANODE_PROVIDER_ID", Some(provider_id)),
            ("NOVANODE_NAME", instance.name.as_deref()),
            ("NOVANODE_HOSTNAME", instance.hostname.as_deref()),
            ("NOVANODE_AVAILABILITY_ZONE", instance.availability_zone.as_deref()),
            ("NOVANODE_PROJECT_ID", instance.project_id.as_deref()),
            ("NOVANODE_REGION", region),
        ];

        let mut text = String::from("# Written by `novanode boot`.\n");
        for (name, value) in variables {
            text += &env_file::assignment(name, value.unwrap_or_default());
        }
        text
    }
}

/// The instance that this root disk last ran as.
pub fn last_known(host: &Host) -> Option<Uuid> {
    for file in [CURRENT, SAVED] {
        if let Ok(Some(identity)) = file.load(host) {
            return Some(identity.instance.uuid);
        }
    }
    None
}

/// The instance that this boot has found. None while there is none, or its record cannot be read.
pub fn current_instance(host: &Host) -> Option<Uuid> {
    Some(CURRENT.load(host).ok()??.instance.uuid)
}

/// Keeps an identity for later boots.
///
/// A copy that came from the drive or the service is never replaced by a poorer one of the same instance.
pub fn save(writer: &mut Writer, identity: &Identity) -> Result<()> {
    if matches!(identity.source, Source::Saved | Source::Dmi)
        && let Ok(Some(saved)) = SAVED.load(writer.host)
        && saved.instance.uuid == identity.instance.uuid
    {
        log::debug!("the saved identity stays, since {} adds nothing to it", identity.describe_source());
        return Ok(());
    }

    SAVED.save(writer, identity)?;
    Ok(())
}
