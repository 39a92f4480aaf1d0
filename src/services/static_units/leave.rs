//! Writes the plain units for each declared volume, at novanode's removal.

use super::source::{Known, Source};
use super::{BANNER, is_mounted_by_another, remove, units};
use crate::config::applied::Services;
use crate::config::{Selector, Volume, Volumes};
use crate::identity;
use crate::services::dependents::Dependents;
use crate::step_report::StepReport;
use crate::storage::block::VolumeId;
use crate::storage::history::MountHistory;
use crate::storage::mount::mount_point::{aside, is_bare};
use crate::storage::mount::{Target, protect, staging_dir};
use crate::storage::plan::refuse_changed_directory;
use crate::storage::select::VolumeResolver;
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::systemd::{LOCAL_UNITS, mount_unit, wants_link};
use crate::sys::write::Writer;
use crate::text::joined;
use anyhow::{Result, anyhow};
use std::path::Path;
use std::sync::Arc;

pub fn leave(writer: &mut Writer, volumes: &Volumes, report: &mut StepReport) -> Result<()> {
    let host = writer.host;
    let resolver = VolumeResolver::with_tags(host, None, Tags::last_known(host));
    let table = Mounts::read(host)?;
    let history = MountHistory::load(host);

    for (name, volume) in volumes {
        remove(writer, |other| other == name)?;
        Leaving { host, resolver: &resolver, table: &table, history: &history, name, volume }.leave(writer, report)?;
    }
    Ok(())
}

/// One volume, and what is known of the node.
struct Leaving<'a> {
    host: &'a Host,
    resolver: &'a VolumeResolver,
    table: &'a Mounts,
    history: &'a Result<Arc<MountHistory>>,
    name: &'a str,
    volume: &'a Volume,
}

impl Leaving<'_> {
    fn leave(&self, writer: &mut Writer, report: &mut StepReport) -> Result<()> {
        let name = self.name;
        let id = self.disk();
        let (targets, untouched) = self.sort_targets(id.as_ref().ok());

        for target in &untouched {
            protect::lift(self.host, &target.path)?;
        }
        if !untouched.is_empty() {
            report.add(&format!("volume {name} was never mounted at {}, so the files there stay", paths(&untouched)));
        }
        if targets.is_empty() {
            return Ok(());
        }

        let root = match targets.iter().find(|target| target.is_the_root()) {
            Some(target) => target.path.clone(),
            None => staging_dir(self.host, name),
        };
        let needed_by = self.write_dependencies(writer, &root, &targets)?;

        let mut unprovided = Vec::new();
        for target in &targets {
            if !is_mounted_by_another(self.host, &target.path)? {
                unprovided.push(target);
            }
        }

        let (id, source) = match id.and_then(|id| self.source(&id, &unprovided).map(|source| (id, source))) {
            Ok(found) => found,
            Err(error) => {
                let why = format!("{error:#}").lines().next().unwrap_or_default().to_owned();
                let advice = format!("put {} in /etc/fstab{needed_by}", paths(&targets));
                report.warnings.push(format!("left no mount unit for volume {name}: {why}\n{advice}"));
                return Ok(());
            }
        };
        let mounted_by = match source {
            Some(source) => self.write_mounts(writer, &source, &root, &unprovided)?,
            None => "your own fstab line or unit".into(),
        };
        report.add(&format!("volume {name} at {} is left to {mounted_by}{needed_by}", paths(&targets)));

        if !self.history.as_ref().is_ok_and(|history| history.has_mounted(&id)) {
            report.warnings.push(format!(
                "novanode has never mounted volume {name} here, so it may have no filesystem, or a line in fstab that is wrong\n\
                 check that it mounts; if it is not needed, a purge lets its services start without it"
            ));
        }
        Ok(())
    }

    /// The volume that the units are to name. A plain unit checks nothing, so there is none for what novanode itself
    /// would refuse to mount there.
    fn disk(&self) -> Result<VolumeId> {
        let mut remembered = None;
        if let Selector::Tag(tag) = &self.volume.selector {
            let history = self.history.as_ref().map_err(|error| anyhow!("{error:#}"))?;
            remembered =
                identity::last_known(self.host).and_then(|instance| history.volume_of(tag, &instance).cloned());
        }

        let id = match remembered {
            Some(id) => id,
            None => self.resolver.resolve(&self.volume.selector)?,
        };
        if let Ok(history) = self.history {
            refuse_changed_directory(history, self.name, &id, &Target::all(self.host, self.volume))?;
        }
        Ok(id)
    }

    /// None if the operator has provided for every path.
    fn source(&self, id: &VolumeId, unprovided: &[&Target]) -> Result<Option<Source>> {
        if unprovided.is_empty() {
            return Ok(None);
        }

        let Self { resolver, name, volume, .. } = *self;
        Source::of(self.host, &Known { resolver, history: self.history.as_deref().ok(), name, volume, id }).map(Some)
    }

    /// The paths to leave a unit for, and those where the services still use the root disk, whose files a unit would hide.
    fn sort_targets(&self, id: Option<&VolumeId>) -> (Vec<Target>, Vec<Target>) {
        // Mounts of pods below a path count as data too.
        let holds_data = |path: &Path| !is_bare(self.host, self.table, path);
        let (mut ours, mut untouched): (Vec<Target>, Vec<Target>) = Target::all(self.host, self.volume)
            .into_iter()
            .partition(|target| self.may_have_shown(id, target) || !holds_data(&target.path));

        // Data in the way of one path has kept the volume from its bare ones too, unless a copy was moving it aside.
        let was_in_use =
            ours.iter().any(|target| self.may_have_shown(id, target) || holds_data(&aside(&target.path, 1)));
        if !untouched.is_empty() && !was_in_use {
            untouched.append(&mut ours);
        }
        (ours, untouched)
    }

    /// Whether the volume has been mounted at a path. With a damaged history, it may have been.
    fn may_have_shown(&self, id: Option<&VolumeId>, target: &Target) -> bool {
        match (self.history, id) {
            _ if self.table.at(&target.path).is_some() => true,
            (Err(_), _) => true,
            (Ok(history), Some(id)) => history.directory_at(id, &target.path).is_some(),
            (Ok(_), None) => false,
        }
    }

    /// Makes each service need the mounts. Returns the end of a sentence that names the installed ones.
    fn write_dependencies(&self, writer: &mut Writer, root: &Path, targets: &[Target]) -> Result<String> {
        let dependents = Dependents::new(self.host);
        let text = units::dependency(root, targets);

        let mut services = dependents.needing(self.volume);
        for service in &services {
            self.write(writer, &format!("{service}.d/novanode-volume-{}.conf", self.name), &text)?;
        }

        services.retain(|unit| dependents.is_installed(unit));
        if services.is_empty() {
            return Ok(String::new());
        }
        Ok(format!("; {} will not start without it", joined(services, ", ")))
    }

    /// Writes a unit for each path that the operator has not provided for. Returns the words for what mounts them.
    fn write_mounts(
        &self,
        writer: &mut Writer,
        source: &Source,
        root: &Path,
        unprovided: &[&Target],
    ) -> Result<String> {
        let mut left = Vec::new();
        if let Some((service, text)) = units::unlock(self.name, source) {
            self.write(writer, &service, &text)?;
            left.push(service);
        }

        for (path, text) in units::mounts(self.name, self.volume, source, root, unprovided, self.table) {
            if !is_mounted_by_another(self.host, &path)? {
                let unit = mount_unit(&path);
                self.write(writer, &unit, &text)?;
                writer.link(wants_link(units::STARTED_WITH, &unit), &format!("../{unit}"))?;
                left.push(unit);
            }
        }

        if left.is_empty() {
            return Ok("your own fstab line or unit".into());
        }
        Ok(format!("{} in {LOCAL_UNITS}", left.join(", ")))
    }

    fn write(&self, writer: &mut Writer, file: &str, text: &str) -> Result<()> {
        writer.write(format!("{LOCAL_UNITS}/{file}"), format!("{BANNER}{}.\n{text}", self.name).as_str())?;
        Ok(())
    }
}

fn paths(targets: &[Target]) -> String {
    joined(targets.iter().map(|target| target.path.display()), ", ")
}
