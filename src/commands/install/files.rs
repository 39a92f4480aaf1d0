//! The packages' units and rules, placed in /etc for a bare binary.

use crate::exit::stop;
use crate::services::drop_in::PACKAGED_PROGRAM;
use crate::storage::select::links::LOCAL_RULES;
use crate::sys::Host;
use crate::sys::systemd::{LOCAL_UNITS, wants_link};
use crate::sys::write::Writer;
use anyhow::Result;

/// The unit by which a package is known to be installed.
pub const PACKAGED_SERVICE: &str = "/usr/lib/systemd/system/novanode.service";
/// The units that run even where there is no config.
pub const LINK_WATCHERS: [&str; 2] = ["novanode-links.path", "novanode-links.service"];
const LOCAL_PRESETS: &str = "/etc/systemd/system-preset";
const STARTED_WITH: &str = "multi-user.target";
const BANNER: &str = "# Placed by `novanode install`. Edits are lost; use a drop-in or a rule of your own.\n";

/// Each file of a folder by its name, with its text.
macro_rules! embed {
    ($dir:literal: $($name:literal),+) => { [$(($name, include_str!(concat!("../../../", $dir, "/", $name)))),+] };
}

const UNITS: [(&str, &str); 10] = embed!("packaging/systemd":
    "novanode.service", "novanode-gates.service", "novanode-ready.target", "novanode-wait.service",
    "novanode-retry@.timer", "novanode-event@.service", "novanode-links.path", "novanode-links.service",
    "novanode-metrics.service", "novanode-metrics.timer");
const PRESETS: [(&str, &str); 1] = embed!("packaging/systemd": "80-novanode.preset");
const RULES: [(&str, &str); 1] = embed!("udev-rules": "62-novanode.rules");

/// Each file's place and text. The rules come last, as they start the units.
fn all() -> impl Iterator<Item = (String, &'static str)> {
    let units = UNITS.map(|(name, text)| (format!("{LOCAL_UNITS}/{name}"), text));
    let presets = PRESETS.map(|(name, text)| (format!("{LOCAL_PRESETS}/{name}"), text));

    units.into_iter().chain(presets).chain(RULES.map(|(name, text)| (format!("{LOCAL_RULES}/{name}"), text)))
}

fn enabled_units() -> impl Iterator<Item = &'static str> {
    LINK_WATCHERS.into_iter().chain([crate::services::own_units::SERVICE])
}

/// Our units that can be running. Not the target, whose stop would pass on to whatever requires it.
pub fn stoppable_units() -> impl Iterator<Item = &'static str> {
    UNITS.into_iter().map(|(name, _)| name).filter(|name| !name.ends_with(".target"))
}

/// The files that `install` has placed, in any release, so also those that this one no longer has.
pub fn placed(host: &Host) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for dir in [LOCAL_RULES, LOCAL_UNITS, LOCAL_PRESETS] {
        let paths = host.list(dir)?.into_iter().filter(|name| name.contains("novanode"));
        found.extend(paths.map(|name| format!("{dir}/{name}")).filter(|path| host.starts_with(path, BANNER)));
    }
    Ok(found)
}

pub fn refuse_to_replace_others(host: &Host) -> Result<()> {
    for (path, _) in all() {
        if host.entry(&path).symlink_metadata().is_ok() && !host.starts_with(&path, BANNER) {
            stop!(Refused, "refusing to replace {path}, which `novanode install` did not write\nmove it away");
        }
    }
    Ok(())
}

/// Writes and enables the units and rules so that they run `program`, and removes those of an earlier release.
pub fn place(writer: &mut Writer, program: &str) -> Result<()> {
    for (path, text) in all() {
        writer.write(path, format!("{BANNER}{}", text.replace(PACKAGED_PROGRAM, program)).as_str())?;
    }
    for unit in enabled_units() {
        writer.link(wants_link(STARTED_WITH, unit), &format!("../{unit}"))?;
    }

    let mut outdated = placed(writer.host)?;
    outdated.retain(|path| all().all(|(current, _)| current != *path));
    remove_each(writer, &outdated)
}

pub fn remove(writer: &mut Writer) -> Result<()> {
    remove_each(writer, &placed(writer.host)?)
}

/// Takes back an operator's `systemctl enable` of the timer, whose link would otherwise lead nowhere.
pub fn disable_metrics(writer: &mut Writer) -> Result<()> {
    writer.unlink(wants_link("timers.target", "novanode-metrics.timer"))
}

fn remove_each(writer: &mut Writer, paths: &[String]) -> Result<()> {
    for path in paths {
        writer.unlink(wants_link(STARTED_WITH, path.rsplit('/').next().unwrap_or_default()))?;
        writer.remove(path)?;
    }
    Ok(())
}
