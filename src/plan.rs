//! The config as `boot` last applied it. Gates and udev hooks follow this, so an edit alone changes nothing.
//!
//! It is stored in the config's own format, which later releases must keep reading anyway.

use crate::config::Config;
use crate::host::Host;
use crate::host::state::StateFile;
use crate::host::write::Writer;
use crate::yaml;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub struct PlanFile(StateFile<'static, Stored>);

/// Stands in for a broken config, on later boots too.
pub const APPLIED: PlanFile = PlanFile(StateFile::new("/var/lib/novanode/plan.json"));
/// In force until the next reboot.
pub const ACTIVE: PlanFile = PlanFile(StateFile::new("/run/novanode/plan.json"));

#[derive(Serialize, Deserialize)]
struct Stored {
    config: serde_json::Value,
}

impl PlanFile {
    pub fn load(&self, host: &Host) -> Result<Option<Config>> {
        let Some(Stored { config }) = self.0.load(host)? else { return Ok(None) };
        let document = yaml::parse(self.0.path, yaml::emit(&config).as_bytes())?;
        Config::from_document(Some(&document)).map(Some).with_context(|| format!("{} is damaged", self.0.path))
    }

    pub fn save(&self, writer: &mut Writer, config: &Config) -> Result<bool> {
        let mut config = serde_json::to_value(config)?;
        // It may hold secrets, and cloud.conf is its own record.
        config.as_object_mut().map(|keys| keys.shift_remove("cloud-config"));
        self.0.save(writer, &Stored { config })
    }
}
