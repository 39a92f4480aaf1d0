//! What keeps volumes mounted once novanode is gone: plain mount units, and their services' dependency on them.
//!
//! Each file names its volume in its first line, so none depends on saved state to be found again.

pub mod links;
mod units;

use crate::config::{Selector, Volume, Volumes};
use crate::done::Done;
use crate::formats::unit_file::Service;
use crate::services::dependents;
use crate::storage::Target;
use crate::storage::block::VolumeId;
use crate::storage::history::Ledger;
use crate::storage::mount::mount_point::{Survey, aside};
use crate::storage::mount::protect;
use crate::storage::select::Names;
use crate::storage::select::tags::Tags;
use crate::storage::staging_dir;
use crate::sys::Host;
use crate::sys::mounts::{Mounts, fstab_source};
use crate::sys::systemd::{LOCAL_UNITS, mount_unit, wants_link};
use crate::sys::write::Writer;
use crate::text::joined;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const BANNER: &str = "# Left at novanode's removal for volume ";

pub fn leave(writer: &mut Writer, volumes: &Volumes, done: &mut Done) -> Result<()> {
    let host = writer.host;
    let (names, table) = (Names::with_tags(host, None, Tags::last_known(host)), Mounts::read(host)?);
    for (name, volume) in volumes {
        remove(writer, |other| other == name)?;
        let id = disk_of(host, &names, name, volume);
        let (targets, untouched) = sort_targets(host, &table, volume, id.as_ref().ok());
        if !untouched.is_empty() {
            untouched.iter().try_for_each(|target| protect::lift(writer, &target.path).map(drop))?;
            done.add(&format!("volume {name} was never mounted at {}, so the files there stay", paths(&untouched)));
        }
        if !targets.is_empty() {
            let whole = targets.iter().find(|target| target.is_the_whole());
            let root = whole.map_or_else(|| staging_dir(host, name), |target| target.path.clone());
            let leaving = Leaving { name, volume, targets, root };
            let needed_by = leaving.dependencies(writer)?;
            match id {
                Ok(id) => leaving.mounts(writer, &names, &table, &id, &needed_by, done)?,
                Err(error) => done.warnings.push(format!(
                    "left no mount unit for volume {name}: {}\nput {} in /etc/fstab{needed_by}",
                    format!("{error:#}").lines().next().unwrap_or_default(),
                    paths(&leaving.targets)
                )),
            }
        }
    }
    Ok(())
}

struct Leaving<'a> {
    name: &'a str,
    volume: &'a Volume,
    targets: Vec<Target<'a>>,
    /// Where the filesystem's root goes.
    root: PathBuf,
}

impl Leaving<'_> {
    fn write(&self, writer: &mut Writer, file: &str, text: &str) -> Result<()> {
        writer.write(format!("{LOCAL_UNITS}/{file}"), format!("{BANNER}{}.\n{text}", self.name).as_str()).map(drop)
    }

    /// Returns the end of a sentence that names the installed services.
    fn dependencies(&self, writer: &mut Writer) -> Result<String> {
        let (host, text) = (writer.host, units::dependency(&self.root, &self.targets));
        let mut services = dependents::of(host, self.volume);
        for service in &services {
            self.write(writer, &format!("{service}.d/novanode-volume-{}.conf", self.name), &text)?;
        }
        services.retain(|unit| Service::is_installed(host, unit));
        Ok(if services.is_empty() {
            String::new()
        } else {
            format!("; {} will not start without it", joined(services, ", "))
        })
    }

    fn mounts(
        &self,
        writer: &mut Writer,
        names: &Names,
        table: &Mounts,
        id: &VolumeId,
        needed_by: &str,
        done: &mut Done,
    ) -> Result<()> {
        let (host, Self { name, volume, targets, root }) = (writer.host, self);
        let (mut unprovided, mut left) = (Vec::new(), Vec::new());
        for target in targets {
            unprovided.extend((!is_mounted_by_another(host, &target.path)?).then_some(target));
        }
        let source = links::source(host, names, id, volume.partition);
        for (path, text) in units::mounts(name, volume, &source, root, &unprovided, table) {
            if !is_mounted_by_another(host, &path)? {
                let unit = mount_unit(&path);
                self.write(writer, &unit, &text)?;
                writer.link(wants_link(units::STARTED_WITH, &unit), &format!("../{unit}"))?;
                left.push(unit);
            }
        }
        let by = if left.is_empty() {
            "your own fstab line or unit".into()
        } else {
            format!("{} in {LOCAL_UNITS}", left.join(", "))
        };
        done.add(&format!("volume {name} at {} is left to {by}{needed_by}", paths(targets)));
        if !Ledger::load(host).is_ok_and(|ledger| ledger.has_mounted(id)) {
            done.warnings.push(format!(
                "novanode has never mounted volume {name} here, so it may have no filesystem, or a line in fstab that is wrong\n\
                 check that it mounts; if it is not needed, a purge lets its services start without it"
            ));
        }
        Ok(())
    }
}

fn paths(targets: &[Target]) -> String {
    joined(targets.iter().map(|target| target.path.display()), ", ")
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

/// Those to leave a unit for, and those where the services still use the root disk, whose files a unit would hide.
fn sort_targets<'a>(
    host: &Host,
    table: &Mounts,
    volume: &'a Volume,
    id: Option<&VolumeId>,
) -> (Vec<Target<'a>>, Vec<Target<'a>>) {
    // A survey fails where pods have mounts below the path.
    let holds_data = |path: &Path| !Survey::take(host, path, table, false).is_ok_and(|survey| survey.data.is_none());
    let ledger = Ledger::load(host);
    let has_shown_it = |target: &Target| {
        table.at(&target.path).is_some()
            || !ledger.as_ref().is_ok_and(|ledger| id.is_none_or(|id| !ledger.has_shown(id, target)))
    };
    let (mut ours, mut untouched): (Vec<Target>, Vec<Target>) =
        Target::all(host, volume).into_iter().partition(|target| has_shown_it(target) || !holds_data(&target.path));
    // Data in the way of one path has kept the volume from its bare ones too, unless a copy was moving it aside.
    if !untouched.is_empty() && !ours.iter().any(|target| has_shown_it(target) || holds_data(&aside(&target.path, 1))) {
        untouched.append(&mut ours);
    }
    (ours, untouched)
}

fn is_mounted_by_another(host: &Host, path: &Path) -> Result<bool> {
    let unit = mount_unit(path);
    // One that systemd made of a line in fstab does not outlast that line.
    let has_unit = [LOCAL_UNITS, "/usr/lib/systemd/system"].iter().any(|dir| host.exists(format!("{dir}/{unit}")));
    Ok(has_unit || fstab_source(host, path)?.is_some())
}

/// Removes them all, with a warning for whatever nothing will mount again.
pub fn purge(writer: &mut Writer, declared: &Volumes, done: &mut Done) -> Result<()> {
    let host = writer.host;
    let warning = |what: String| {
        format!(
            "after the next reboot, only a line in /etc/fstab would mount volume {what}\n\
             without one, its services start on an empty directory"
        )
    };
    for name in remove(writer, |_| true)? {
        done.add(&format!("removed what was left for volume {name}"));
        done.warnings.extend((!declared.contains_key(&name)).then(|| warning(name)));
    }
    for (name, volume) in declared {
        for Target { path, .. } in Target::all(host, volume) {
            done.warnings.extend(
                (!is_mounted_by_another(host, &path)?).then(|| warning(format!("{name} at {}", path.display()))),
            );
        }
    }
    Ok(())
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
