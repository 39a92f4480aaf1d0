//! Carries out a plan.

use super::Job;
use super::plan::{Plan, Vacancy};
use crate::config::{ExistingData, Filesystem};
use crate::disk::events;
use crate::exit::stop;
use crate::host::mounts::Mounts;
use crate::host::write::Writer;
use crate::names::links;
use crate::volume::decide::Action;
use crate::volume::device::Device;
use crate::volume::marker::Marker;
use crate::volume::mount_point::{Survey, vacate};
use crate::volume::{Done, Observation, Target, format, kernel, prepare, protect, staging_dir};
use anyhow::{Context, Result};
use nix::mount::MsFlags;
use std::path::Path;

impl Job<'_> {
    pub(super) fn carry_out(&self, plan: &Plan, place: &str) -> Result<Done> {
        let (Observation { device, facts }, filesystem) = (&plan.observation, plan.action.filesystem());
        if let Action::Format(_) = plan.action {
            log::info!("formatting {} as {filesystem}", self.subject());
            let label = self.volume.filesystem_label.as_deref();
            format::make(device, &self.attached.id, filesystem, label, facts.marker.as_ref())
                .with_context(|| format!("cannot format {}", self.subject()))?;
        } else if plan.wants_check {
            log::info!("checking {}, which was not unmounted cleanly", self.subject());
            format::check_ext4(device, self.name)?;
        }
        device.unlock()?;
        let is_new = !matches!(plan.action, Action::Mount(_));
        let copied = is_new && self.finish_new(device, filesystem, &plan.to_copy())?;
        let verb = if is_new { format!("made {filesystem} on and mounted") } else { "mounted".into() };
        let mut done = Done { changed: true, ..Done::saying(format!("{verb} {place}")) };
        if facts.read_only {
            done.warnings.push(format!("volume {} is attached read-only", self.name));
        }
        self.record(&mut done);
        let exposed = self.expose(device, filesystem, &plan.vacancies, copied, &mut done);
        if exposed.is_err() && !plan.is_partly_mounted {
            self.undo(&plan.vacancies, &device.number);
        }
        exposed?;
        self.release_staging(false)?;
        // Before systemd 251, udev drops an event that comes while the disk is locked.
        if !links::is_linked(self.host, &self.attached.id) {
            events::announce_change(self.host, &self.attached.disk.block)?;
        }
        Ok(done)
    }

    /// Prepares a filesystem that still has our marker, and then gives up the right to format it again.
    fn finish_new(&self, device: &Device, filesystem: Filesystem, to_copy: &[&Vacancy]) -> Result<bool> {
        let staging = staging_dir(self.host, self.name);
        let sources: Vec<&Target> = to_copy.iter().map(|vacancy| &vacancy.target).collect();
        kernel::mount(device, filesystem, &[], &staging)?;
        let prepared = prepare::new_filesystem(self.host, &staging, self.volume, &sources);
        kernel::unmount(&staging)?;
        let copied = prepared.with_context(|| format!("cannot finish {}", self.subject()))?;
        if device.is_claimed() {
            stop!(Failed, "cannot finish {}: it is still mounted in another namespace; run this again", self.subject());
        }
        Marker::erase(device)?;
        Ok(copied)
    }

    fn expose(
        &self,
        device: &Device,
        filesystem: Filesystem,
        vacancies: &[Vacancy],
        copied: bool,
        done: &mut Done,
    ) -> Result<()> {
        let staging = staging_dir(self.host, self.name);
        if vacancies.iter().any(|vacancy| !vacancy.in_fstab) {
            if !device.is_mounted_at(&staging) {
                kernel::mount(device, filesystem, &self.volume.options, &staging)
                    .with_context(|| format!("cannot mount {}", self.subject()))?;
            }
            kernel::set_propagation(&staging, MsFlags::MS_PRIVATE)?;
            self.refuse_unfinished_copy(&staging)?;
            for vacancy in vacancies {
                prepare::subdirectory(self.host, &staging, &vacancy.target)
                    .with_context(|| format!("cannot mount {}", self.subject()))?;
            }
        }
        for Vacancy { target, survey, in_fstab } in vacancies {
            let path = &target.path;
            if !device.is_mounted_at(path) {
                self.clear_the_way(path, survey, copied, done)?;
                if *in_fstab {
                    kernel::mount_by_fstab(self.host, path)?
                } else {
                    kernel::bind(&target.below(&staging), path)?
                }
            }
            if !target.is_mounted(&Mounts::read(self.host)?, &device.number) {
                stop!(
                    Refused,
                    "the line for {} in /etc/fstab does not mount {}\ncorrect or remove that line",
                    path.display(),
                    self.subject()
                );
            }
            self.refuse_unfinished_copy(path)?;
            if prepare::needs_labels(self.host, self.volume) {
                done.warnings.extend(prepare::restore_labels(path).err().map(|error| format!("{error:#}")));
            }
        }
        Ok(())
    }

    fn clear_the_way(&self, path: &Path, survey: &Survey, copied: bool, done: &mut Done) -> Result<()> {
        if let Some(aside) = vacate(path)?.filter(|_| survey.data.is_some()) {
            let what = match self.volume.existing_data {
                _ if copied => "were copied to the volume",
                ExistingData::Copy => "were not copied, since the volume already has a filesystem, and it wins",
                _ => "are not on the volume",
            };
            done.warnings.push(format!(
                "the files in {} {what}; the originals are now in {}",
                path.display(),
                aside.display()
            ));
        }
        if self.is_declared {
            let (_lock, mut writer) = Writer::locked(self.host, false)?;
            done.warnings.extend(protect::protect(&mut writer, path).err().map(|error| format!("{error:#}")));
        }
        Ok(())
    }

    /// Takes back this run's own mounts, so that a failure leaves the volume free.
    fn undo(&self, vacancies: &[Vacancy], number: &str) {
        let Ok(mounts) = Mounts::read(self.host) else { return };
        let staging = staging_dir(self.host, self.name);
        let ours =
            vacancies.iter().filter(|vacancy| !vacancy.in_fstab).map(|vacancy| &vacancy.target.path).chain([&staging]);
        for path in ours.filter(|path| mounts.at(path).is_some_and(|mount| mount.device == number)) {
            kernel::unmount(path).unwrap_or_else(|error| log::warn!("{error:#}"));
        }
    }
}
