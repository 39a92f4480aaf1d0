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
    /// The firmware's UUID, so that an image's plan is not taken for that of a server made from it.
    machine: Option<String>,
    /// From `--config`.
    one_off: bool,
    config: serde_json::Value,
}

fn machine(host: &Host) -> Option<String> {
    host.attribute("/sys/class/dmi/id/product_uuid").map(|uuid| uuid.to_lowercase())
}

/// Without `cloud-config`: that may hold secrets, and cloud.conf is its own record.
pub fn stored_form(config: &Config) -> Result<serde_json::Value> {
    let mut config = serde_json::to_value(config)?;
    config.as_object_mut().map(|keys| keys.shift_remove("cloud-config"));
    Ok(config)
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
        let document = yaml::parse(self.0.path, yaml::emit(&config).as_bytes())?;
        Config::from_document(Some(&document)).map(Some).with_context(|| format!("{} is damaged", self.0.path))
    }

    pub fn save(&self, writer: &mut Writer, config: &Config, one_off: bool) -> Result<bool> {
        let config = stored_form(config)?;
        self.0.save(writer, &Stored { machine: machine(writer.host), one_off, config })
    }
}

impl Stored {
    fn is_own(&self, host: &Host) -> bool {
        self.machine.as_ref().zip(machine(host)).is_none_or(|(then, now)| *then == now)
    }
}
