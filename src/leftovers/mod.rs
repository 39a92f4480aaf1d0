//! What keeps volumes mounted once novanode is gone: plain mount units, and their services' dependency on them.
//!
//! Each file names its volume in its first line, so none depends on saved state to be found again.

pub mod links;
mod units;

use crate::config::{Selector, Volume, Volumes};
use crate::disk::VolumeId;
use crate::host::Host;
use crate::host::mounts::{Mounts, fstab_source};
use crate::host::systemd::{LOCAL_UNITS, mount_unit, wants_link};
use crate::host::unit_file::Service;
use crate::host::write::Writer;
use crate::names::Names;
use crate::names::tags::Tags;
use crate::text::joined;
use crate::volume::ledger::Ledger;
use crate::volume::mount_point::{Survey, aside};
use crate::volume::{Done, Target, dependents, protect, staging_dir};
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::Path;

const BANNER: &str = "# Left at novanode's removal for volume ";

pub fn leave(writer: &mut Writer, volumes: &Volumes, done: &mut Done) -> Result<()> {
    let host = writer.host;
    let (names, mounts) = (Names::with_tags(host, None, Tags::last_known(host)), Mounts::read(host)?);
    for (name, volume) in volumes {
        remove(writer, |other| other == name)?;
        let (targets, id) = (Target::all(host, volume), disk_of(host, &names, name, volume));
        let paths = joined(targets.iter().map(|target| target.path.display()), ", ");
        if is_still_on_the_root_disk(host, &mounts, &targets, id.as_ref().ok()) {
            targets.iter().try_for_each(|target| protect::lift(writer, &target.path).map(drop))?;
            done.add(&format!("volume {name} was never mounted, so the files at {paths} stay where they are"));
            continue;
        }
        let root = volume.mount.as_ref().map_or_else(|| staging_dir(host, name), |path| host.resolve(path));
        let write = |writer: &mut Writer, path: String, text: &str| {
            writer.write(path, format!("{BANNER}{name}.\n{text}").as_str())
        };
        let services = dependents::of(host, volume);
        for service in &services {
            let path = format!("{LOCAL_UNITS}/{service}.d/novanode-volume-{name}.conf");
            write(writer, path, &units::dependency(&root, &targets))?;
        }
        let mut installed = services.iter().filter(|unit| Service::load(host, unit).is_ok_and(|is| is.is_some()));
        let needed_by = installed.next().map_or_else(String::new, |first| {
            format!("; {} will not start without it", joined([first].into_iter().chain(installed), ", "))
        });
        let id = match id {
            Ok(id) => id,
            Err(error) => {
                done.warnings.push(format!(
                    "left no mount unit for volume {name}: {}\nput {paths} in /etc/fstab{needed_by}",
                    format!("{error:#}").lines().next().unwrap_or_default()
                ));
                continue;
            }
        };
        let mut unprovided = Vec::new();
        for target in &targets {
            unprovided.extend((!is_mounted_by_another(host, &target.path)?).then_some(target));
        }
        let mut left = Vec::new();
        let source = links::source(host, &names, &id, volume.partition);
        for (path, text) in units::mounts(name, volume, &source, &root, &unprovided, &mounts) {
            if !is_mounted_by_another(host, &path)? {
                let unit = mount_unit(&path);
                write(writer, format!("{LOCAL_UNITS}/{unit}"), &text)?;
                writer.link(wants_link(units::STARTED_WITH, &unit), &format!("../{unit}"))?;
                left.push(unit);
            }
        }
        done.add(&match &left[..] {
            [] => format!("volume {name} stays at {paths} by your own fstab line or unit{needed_by}"),
            _ => format!("volume {name} stays at {paths} by {} in {LOCAL_UNITS}{needed_by}", left.join(", ")),
        });
    }
    Ok(())
}

/// A plain unit checks nothing, so none is left for what novanode itself would refuse to mount there.
fn disk_of(host: &Host, names: &Names, name: &str, volume: &Volume) -> Result<VolumeId> {
    let remembered = match &volume.selector {
        Selector::Tag(tag) => Ledger::load(host)?.volume_of(host, tag),
        Selector::Id(_) => None,
    };
    let id = remembered.map_or_else(|| names.resolve(&volume.selector), Ok)?;
    Ledger::refuse_moved_data(host, name, &id, &Target::all(host, volume)).map(|()| id)
}

/// Whether the volume has yet to take over from files at its paths, which a plain unit would hide.
fn is_still_on_the_root_disk(host: &Host, mounts: &Mounts, targets: &[Target], id: Option<&VolumeId>) -> bool {
    let holds_data = |path: &Path| Survey::take(host, path, mounts, false).is_ok_and(|survey| survey.data.is_some());
    let is_taken_over = |target: &Target| mounts.at(&target.path).is_some() || holds_data(&aside(&target.path, 1));
    Ledger::load(host).is_ok_and(|ledger| id.is_none_or(|id| !ledger.has_mounted(id)))
        && !targets.iter().any(is_taken_over)
        && targets.iter().any(|target| holds_data(&target.path))
}

fn is_mounted_by_another(host: &Host, path: &Path) -> Result<bool> {
    let unit = mount_unit(path);
    // One that systemd made of a line in fstab does not outlast that line.
    let has_unit = [LOCAL_UNITS, "/usr/lib/systemd/system"].iter().any(|dir| host.exists(format!("{dir}/{unit}")));
    Ok(has_unit || fstab_source(host, path)?.is_some())
}

/// A warning for each path that nothing will mount again.
pub fn unprovided(host: &Host, volumes: &Volumes) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (name, volume) in volumes {
        for Target { path, .. } in Target::all(host, volume) {
            if !is_mounted_by_another(host, &path)? {
                warnings.push(format!(
                    "after the next reboot, nothing mounts volume {name} at {}, and its services start on an empty directory\n\
                     put it in /etc/fstab before then",
                    path.display()
                ));
            }
        }
    }
    Ok(warnings)
}

/// Those that something was left for.
pub fn volumes(host: &Host) -> Result<BTreeSet<String>> {
    Ok(find(host)?.into_iter().map(|(_, volume)| volume).collect())
}

/// Returns the volumes whose files it removed.
pub fn remove(writer: &mut Writer, is_meant: impl Fn(&str) -> bool) -> Result<BTreeSet<String>> {
    let mut removed = BTreeSet::new();
    for (file, volume) in find(writer.host)?.into_iter().filter(|(_, volume)| is_meant(volume)) {
        if file.ends_with(".mount") {
            writer.unlink(wants_link(units::STARTED_WITH, &file))?;
            writer.remove(format!("{LOCAL_UNITS}/{file}"))?;
        } else {
            writer.remove_with_its_dir(format!("{LOCAL_UNITS}/{file}"))?;
        }
        removed.insert(volume);
    }
    Ok(removed)
}

/// Each file, below the units' directory, with its volume. Mount units come first, so a cut-short removal fails closed.
fn find(host: &Host) -> Result<Vec<(String, String)>> {
    let entries = host.list(LOCAL_UNITS)?;
    let mut files: Vec<String> = entries.iter().filter(|name| name.ends_with(".mount")).cloned().collect();
    for dir in entries.iter().filter(|name| name.ends_with(".service.d")) {
        let drop_ins = host.list(format!("{LOCAL_UNITS}/{dir}"))?.into_iter();
        files.extend(drop_ins.filter(|name| name.starts_with("novanode-")).map(|name| format!("{dir}/{name}")));
    }
    let with_volume = |file: String| {
        let text = host.read_text(format!("{LOCAL_UNITS}/{file}")).ok()??;
        Some((file, text.lines().next()?.strip_prefix(BANNER)?.strip_suffix('.')?.to_owned()))
    };
    Ok(files.into_iter().filter_map(with_volume).collect())
}
