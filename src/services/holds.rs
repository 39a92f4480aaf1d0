//! The services that novanode has kept down. Only these are ever started by it.

use crate::sys::Host;
use crate::sys::systemd::Systemd;
use crate::sys::unless_missing;
use crate::sys::write::create_dirs;
use anyhow::Result;

const DIR: &str = "/run/novanode/held";

#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// Its gate failed a start. If it is found stopped and not failed, an operator has stopped it since.
    AtGate,
    /// It was stopped because its disk was pulled.
    Stopped { was_enabled: bool },
}

const WORDS: [(Hold, &str); 3] = [
    (Hold::AtGate, ""),
    (Hold::Stopped { was_enabled: false }, "stopped"),
    (Hold::Stopped { was_enabled: true }, "stopped while enabled"),
];

pub fn mark(host: &Host, unit: &str, hold: Hold) -> Result<()> {
    create_dirs(&host.path(DIR))?;
    let word = WORDS.iter().find(|(other, _)| *other == hold).map_or("", |(_, word)| word);
    Ok(fs_err::write(host.path(DIR).join(unit), word)?)
}

pub fn mark_stopped(host: &Host, unit: &str) -> Result<()> {
    let state = Systemd::of(host).map(|systemd| systemd.state(unit)).transpose()?;
    mark(host, unit, Hold::Stopped { was_enabled: state.is_some_and(|state| state.is_enabled) })
}

pub fn clear(host: &Host, unit: &str) -> Result<()> {
    Ok(unless_missing(fs_err::remove_file(host.path(DIR).join(unit))).map(drop)?)
}

pub fn of(host: &Host, unit: &str) -> Option<Hold> {
    let text = host.attribute(format!("{DIR}/{unit}"))?;
    WORDS.iter().find(|(_, word)| *word == text).map(|(hold, _)| *hold)
}

pub fn all(host: &Host) -> Result<Vec<String>> {
    Ok(host.list(DIR)?)
}
