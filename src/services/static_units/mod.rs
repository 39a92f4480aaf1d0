//! What keeps volumes mounted once novanode is gone: plain mount units, and their services' dependency on them.
//!
//! Each file names its volume in its first line, so none depends on saved state to be found again.

mod leave;
pub mod links;
mod source;
mod units;

pub use leave::leave;

use crate::config::Volumes;
use crate::step_report::StepReport;
use crate::storage::mount::Target;
use crate::sys::Host;
use crate::sys::mounts::{Mounts, read_fstab};
use crate::sys::systemd::{LOCAL_UNITS, mount_unit, wants_link};
use crate::sys::write::Writer;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::Path;

const BANNER: &str = "# Left at novanode's removal for volume ";

/// The volumes that something was left for.
pub fn volumes(host: &Host) -> Result<BTreeSet<String>> {
    Ok(find(host)?.into_iter().map(|left| left.volume).collect())
}

/// Removes the files of the volumes that are meant, and returns those volumes.
pub fn remove(writer: &mut Writer, is_meant: impl Fn(&str) -> bool) -> Result<BTreeSet<String>> {
    let mut removed = BTreeSet::new();

    for LeftFile { name, volume } in find(writer.host)?.into_iter().filter(|left| is_meant(&left.volume)) {
        let path = format!("{LOCAL_UNITS}/{name}");
        if name.ends_with(".mount") {
            writer.unlink(wants_link(units::STARTED_WITH, &name))?;
            writer.remove(path)?;
        } else if name.ends_with(".service") {
            writer.remove(path)?;
        } else {
            writer.remove_with_its_dir(path)?;
        }
        removed.insert(volume);
    }
    Ok(removed)
}

/// Removes them all, with a warning for whatever nothing will mount again.
pub fn purge(writer: &mut Writer, declared: &Volumes, report: &mut StepReport) -> Result<()> {
    let host = writer.host;
    let mut unmounted = Vec::new();

    for name in remove(writer, |_| true)? {
        report.add(&format!("removed what was left for volume {name}"));
        if !declared.contains_key(&name) {
            unmounted.push(name);
        }
    }
    for (name, volume) in declared {
        for Target { path, .. } in Target::all(host, volume) {
            if !is_mounted_by_another(host, &path)? {
                unmounted.push(format!("{name} at {}", path.display()));
            }
        }
    }

    for what in unmounted {
        report.warnings.push(format!(
            "after the next reboot, only a line in /etc/fstab would mount volume {what}\n\
             without one, its services start on an empty directory"
        ));
    }
    Ok(())
}

/// Whether the operator has a unit or a line in fstab for the path.
fn is_mounted_by_another(host: &Host, path: &Path) -> Result<bool> {
    let unit = mount_unit(path);
    // One that systemd has made of a line in fstab does not outlast that line, so /run does not count.
    let has_unit = [LOCAL_UNITS, "/usr/lib/systemd/system"].iter().any(|dir| host.exists(format!("{dir}/{unit}")));

    Ok(has_unit || read_fstab(host, &Mounts::read(host)?)?.iter().any(|line| line.target == path))
}

/// One file that a removal left.
struct LeftFile {
    /// Its path below the directory of units.
    name: String,
    volume: String,
}

/// Every such file. Mount units come first, so that a removal of them which is cut short fails closed.
fn find(host: &Host) -> Result<Vec<LeftFile>> {
    let entries = host.list(LOCAL_UNITS)?;
    let mut names: Vec<String> = entries.iter().filter(|name| name.ends_with(".mount")).cloned().collect();
    names.extend(entries.iter().filter(|name| name.starts_with(units::UNLOCK_PREFIX)).cloned());
    for dir in entries.iter().filter(|name| name.ends_with(".service.d")) {
        let drop_ins = host.list(format!("{LOCAL_UNITS}/{dir}"))?.into_iter();
        names.extend(drop_ins.filter(|name| name.starts_with("novanode-")).map(|name| format!("{dir}/{name}")));
    }

    let mut found = Vec::new();
    for name in names {
        if let Some(volume) = volume_in_banner(host, &name) {
            found.push(LeftFile { name, volume });
        }
    }
    Ok(found)
}

fn volume_in_banner(host: &Host, name: &str) -> Option<String> {
    let text = host.read_text(format!("{LOCAL_UNITS}/{name}")).ok()??;

    Some(text.lines().next()?.strip_prefix(BANNER)?.strip_suffix('.')?.to_owned())
}
