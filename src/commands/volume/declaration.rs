//! The drop-in with which `volume mount --persist` and `volume adopt` declare a volume.

use crate::commands::{Context, boot};
use crate::config::{self, DROP_IN_DIR, Roster, Volume, Volumes};
use crate::exit::{Exit, stop};
use crate::formats::yaml;
use crate::identity::Overrides;
use crate::state::lock::{Lock, LockName};
use crate::step_report::StepReport;
use crate::sys::write::{Change, RunMode, Writer};
use anyhow::Result;
use serde_json::{Value, json};
use std::path::Path;

/// What a command that may declare a volume did.
pub enum Outcome {
    /// It declared nothing.
    Done(StepReport),
    /// A dry run, with the drop-in that it would write.
    WouldDeclare(StepReport, Vec<Change>),
    /// With the `boot` that applied the drop-in.
    Declared(StepReport, Result<boot::Report>),
}

/// A drop-in that is not written yet.
pub struct Declaration<'a> {
    context: &'a Context,
    name: &'a str,
    path: String,
    /// Such as "volume adopt".
    command: &'static str,
}

impl<'a> Declaration<'a> {
    /// Fails now, before anything is mounted, if the drop-in's name is taken or it would not be read.
    pub fn prepare(context: &'a Context, name: &'a str, command: &'static str) -> Result<Self> {
        let path = format!("{DROP_IN_DIR}/50-volume-{name}.yaml");
        if context.config_file.is_some() {
            stop!(BadInput, "`{command}` writes to {DROP_IN_DIR}, which --config would leave unread");
        }

        context.config()?;
        if context.host.exists(&path) {
            stop!(BadInput, "{path} exists already; declare the volume there");
        }
        Ok(Self { context, name, path, command })
    }

    /// Writes the keys in which `volume` differs from `before`, so that defaults stay defaults, and then runs `boot`.
    pub fn write(
        self,
        before: Option<&Volume>,
        volume: &Volume,
        overrides: &Overrides,
        mode: RunMode,
        mut report: StepReport,
    ) -> Result<Outcome> {
        let document = yaml::emit(&json!({"volumes": {self.name: new_keys(before, volume)?}}));
        let text = format!("# Written by `novanode {}`. It is yours to edit.\n{document}", self.command);

        let lock = Lock::unless_dry_run(&self.context.host, LockName::Config, mode)?;
        let mut writer = Writer::new(&self.context.host, mode);
        writer.write(&self.path, text.as_str())?;
        drop(lock);
        if mode.is_dry_run() {
            return Ok(Outcome::WouldDeclare(report, writer.changes));
        }

        report.add(&format!("declared it as volume {} in {}", self.name, self.path));
        let boot = boot::Run { overrides: overrides.clone(), ..boot::Run::plain(self.context) };
        Ok(Outcome::Declared(report, boot.all()))
    }
}

/// With no `before`, the selector and the keys that are not at their defaults.
fn new_keys(before: Option<&Volume>, volume: &Volume) -> Result<Value> {
    let known = match before {
        Some(before) => serde_json::to_value(Volume { selector: volume.selector.clone(), ..before.clone() })?,
        None => serde_json::to_value(Volume::new(volume.selector.clone()))?,
    };
    let selector = if before.is_none() { serde_json::to_value(&volume.selector)? } else { Value::Null };

    let mut keys = serde_json::to_value(volume)?;
    if let Some(keys) = keys.as_object_mut() {
        keys.retain(|key, value| known[key] != *value || selector.get(key).is_some());
    }
    Ok(keys)
}

/// A name for a volume that has none: that of its directory, or `fallback` where that is taken or is no valid name.
pub fn free_name(others: &Volumes, dir: &Path, fallback: &str) -> String {
    let last_part = dir.file_name().unwrap_or_default().to_string_lossy();

    if config::is_volume_name(&last_part) && !others.contains_key(&*last_part) {
        return last_part.into_owned();
    }
    format!("volume-{fallback:.40}")
}

/// Refuses a volume that cannot stand beside the others.
pub fn refuse_clash(others: &Volumes, name: &str, volume: &Volume) -> Result<()> {
    let mut others = others.clone();
    others.remove(name);

    Roster::of(&others).admit(name, volume).map_err(|error| Exit::BadInput.because(error))
}
