//! The services that novanode has kept down. Only these are ever started by it.

use crate::host::write::create_dirs;
use crate::host::{Host, unless_missing};
use anyhow::Result;

const DIR: &str = "/run/novanode/held";

#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// Its gate failed a start. If it is found stopped and not failed, an operator has stopped it since.
    AtGate,
    /// We stopped it, when its disk was pulled.
    Stopped,
}

pub fn mark(host: &Host, unit: &str, hold: Hold) -> Result<()> {
    create_dirs(&host.path(DIR))?;
    Ok(fs_err::write(host.path(DIR).join(unit), if hold == Hold::Stopped { "stopped" } else { "" })?)
}

pub fn clear(host: &Host, unit: &str) -> Result<()> {
    Ok(unless_missing(fs_err::remove_file(host.path(DIR).join(unit))).map(drop)?)
}

pub fn of(host: &Host, unit: &str) -> Option<Hold> {
    host.attribute(format!("{DIR}/{unit}")).map(|text| if text.is_empty() { Hold::AtGate } else { Hold::Stopped })
}

pub fn all(host: &Host) -> Result<Vec<String>> {
    Ok(host.list(DIR)?)
}
