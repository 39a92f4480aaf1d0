//! The two stored copies of the applied config: the one in force, and the one for later boots.

use super::file::StateFile;
use super::{catalog, udev_copies};
use crate::config::Config;
use crate::config::applied::{AppliedConfig, Gates, Origin, Saved};
use crate::sys::Host;
use crate::sys::firmware::Firmware;
use crate::sys::memo::Memo;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const ACTIVE: StateFile<Stored> = StateFile::new(catalog::ACTIVE_CONFIG);
const SAVED: StateFile<Stored> = StateFile::new(catalog::SAVED_CONFIG);

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The firmware's UUID, so that an image's config is not taken for that of a server made from it.
    machine: Option<Uuid>,
    one_off: bool,
    /// None where the first release wrote it, which did not say.
    has_main_file: Option<bool>,
    #[serde(default, skip_serializing_if = "Gates::is_empty")]
    kept_gates: Gates,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// Without `cloud-config`: that may hold secrets, and cloud.conf is its own record.
    config: serde_json::Value,
}

/// The config in force. This is the one answer to "which config applies?" for gates, events and mounted volumes.
pub fn in_force(host: &Host) -> Result<Option<Arc<AppliedConfig>>> {
    static OPENED: Memo<AppliedConfig> = Memo::new();

    ACTIVE.load_shared(host, &OPENED, |stored| stored.open(&ACTIVE))
}

/// Whether a config has been applied since the kernel started.
pub fn is_any_in_force(host: &Host) -> bool {
    ACTIVE.exists(host)
}

/// A copy of the config in force, without what is known of its origin.
pub fn config_in_force(host: &Host) -> Result<Option<Config>> {
    Ok(in_force(host)?.map(|applied| applied.config.clone()))
}

/// The config for later boots, whichever server it was applied on.
pub fn for_later_boots(host: &Host) -> Result<Option<AppliedConfig>> {
    SAVED.load(host)?.map(|stored| stored.open(&SAVED)).transpose()
}

/// The config for later boots, and whether it counts on this server.
pub fn saved(host: &Host) -> Saved {
    let opened = match SAVED.load(host) {
        Ok(None) => return Saved::Nothing,
        Ok(Some(stored)) if !stored.is_own(host) => return Saved::Inherited,
        Ok(Some(stored)) => stored.open(&SAVED),
        Err(error) => Err(error),
    };

    match opened {
        Ok(applied) => Saved::Own(Box::new(applied)),
        Err(error) => Saved::Damaged(format!("{error:#}")),
    }
}

/// Callers hold the config lock.
pub fn put_in_force(writer: &mut Writer, applied: &AppliedConfig) -> Result<()> {
    ACTIVE.save(writer, &Stored::new(writer.host, applied)?)?;

    udev_copies::turn_on_the_hook(writer)
}

/// Callers hold the config lock.
pub fn save_for_later_boots(writer: &mut Writer, applied: &AppliedConfig) -> Result<()> {
    // The digest stands for a `cloud-config` too, which a config that is restored from this copy does not have.
    let stored = Stored { digest: None, ..Stored::new(writer.host, applied)? };

    SAVED.save(writer, &stored)?;
    Ok(())
}

impl Stored {
    fn new(host: &Host, applied: &AppliedConfig) -> Result<Self> {
        let config = applied.config.to_stored()?;
        // With its defaults filled in, a config that was just within the limits may be past them.
        Config::from_stored(&config).context("the config cannot be stored")?;

        Ok(Self {
            machine: Firmware::read(host).uuid,
            one_off: applied.origin == Origin::OneOff,
            has_main_file: Some(applied.origin == Origin::MainFile),
            kept_gates: applied.kept_gates.clone(),
            digest: applied.digest.clone(),
            config,
        })
    }

    fn open(self, file: &StateFile<Self>) -> Result<AppliedConfig> {
        let config = Config::from_stored(&self.config).with_context(|| format!("{} is damaged", file.path()))?;
        let origin = match (self.one_off, self.has_main_file) {
            (true, _) => Origin::OneOff,
            (false, Some(true) | None) => Origin::MainFile,
            (false, Some(false)) => Origin::DropIns,
        };

        Ok(AppliedConfig { config, origin, kept_gates: self.kept_gates, digest: self.digest })
    }

    fn is_own(&self, host: &Host) -> bool {
        let firmware = Firmware::read(host);

        firmware.uuid.is_none() || self.machine.as_ref().is_none_or(|then| firmware.has_uuid(then))
    }
}
