//! The config as `boot` last applied it. Gates and udev hooks follow this, so an edit alone changes nothing.
//!
//! It is stored in the config's own format, which later releases must keep reading anyway.

use crate::config::Config;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::firmware::Firmware;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub struct PlanFile(StateFile<Stored>);

/// Stands in for a broken config, on later boots too.
pub const APPLIED: PlanFile = PlanFile(StateFile::new(catalog::SAVED_CONFIG));
/// In force until the next reboot.
pub const ACTIVE: PlanFile = PlanFile(StateFile::new(catalog::ACTIVE_CONFIG));

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The firmware's UUID, so that an image's plan is not taken for that of a server made from it.
    machine: Option<Uuid>,
    /// From `--config`.
    one_off: bool,
    config: serde_json::Value,
}

impl PlanFile {
    pub fn load(&self, host: &Host) -> Result<Option<Config>> {
        self.load_if(host, |_| true)
    }

    /// Only if it was applied on this machine.
    pub fn load_own(&self, host: &Host) -> Result<Option<Config>> {
        self.load_if(host, |stored| stored.is_own(host))
    }

    /// Only if it was applied on this machine, from /etc/novanode.
    pub fn load_lasting(&self, host: &Host) -> Result<Option<Config>> {
        self.load_if(host, |stored| stored.is_own(host) && !stored.one_off)
    }

    fn load_if(&self, host: &Host, counts: impl Fn(&Stored) -> bool) -> Result<Option<Config>> {
        let Some(Stored { config, .. }) = self.0.load(host)?.filter(counts) else { return Ok(None) };
        Config::from_stored(&config).map(Some).with_context(|| format!("{} is damaged", self.0.path()))
    }

    pub fn save(&self, writer: &mut Writer, config: &Config, one_off: bool) -> Result<bool> {
        let config = config.to_stored()?;
        // With its defaults filled in, a config that was just within the limits may be past them.
        Config::from_stored(&config).context("the config cannot be stored")?;
        self.0.save(writer, &Stored { machine: Firmware::read(writer.host).uuid, one_off, config })
    }
}

impl Stored {
    fn is_own(&self, host: &Host) -> bool {
        let firmware = Firmware::read(host);
        firmware.uuid.is_none() || self.machine.as_ref().is_none_or(|then| firmware.is(then))
    }
}
