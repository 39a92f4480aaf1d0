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

pub use document::{Instance, TaggedCard, TaggedDisk, is_pci_address};
pub use drive::{Fat, Image, LABEL as CONFIG_DRIVE_LABEL};
pub use search::{Overrides, Search};
#[cfg(any(test, feature = "fuzzing"))]
pub use {document::fuzz::metadata, drive::fuzz};

use crate::config::Source;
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
        && let Ok(Some(mut saved)) = SAVED.load(writer.host)
        && saved.instance.uuid == identity.instance.uuid
    {
        log::debug!("the saved identity stays, since {} adds nothing to it", identity.describe_source());

        // It does lose the keys of the server's metadata that the config no longer names.
        if identity.source == Source::Saved && saved.instance.meta != identity.instance.meta {
            saved.instance.meta = identity.instance.meta.clone();
            SAVED.save(writer, &saved)?;
        }
        return Ok(());
    }

    SAVED.save(writer, identity)?;
    Ok(())
}
