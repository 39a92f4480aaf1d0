//! Carries out a plan.

use super::Job;
use super::plan::{Plan, Vacancy};
use crate::config::ExistingData;
use crate::done::Done;
use crate::exit::stop;
use crate::storage::Observation;
use crate::storage::Target;
use crate::storage::block::events;
use crate::storage::decide::Action;
use crate::storage::fs::format;
use crate::storage::fs::marker::Marker;
use crate::storage::mount::copy;
use crate::storage::mount::kernel;
use crate::storage::mount::mount_point::{Survey, vacate};
use crate::storage::mount::prepare;
use crate::storage::mount::protect;
use crate::storage::select::links;
use crate::storage::staging_dir;
use crate::sys::mounts::Mounts;
use crate::sys::write::Writer;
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
        let verb = if is_new { format!("made {filesystem} on and mounted") } else { "mounted".into() };
        let mut done = Done { changed: true, ..Done::saying(format!("{verb} {place}")) };
        if facts.read_only {
            done.warnings.push(format!("volume {} is attached read-only", self.name));
        }
        let finished = if is_new { self.finish_new(plan, &mut done) } else { Ok(()) };
        if let Err(error) = finished.and_then(|()| self.expose(plan, &mut done)) {
            // They may say where files went.
            done.warnings.iter().for_each(|warning| log::warn!("{warning}"));
            if !plan.is_partly_mounted {
                self.undo(&plan.vacancies, &device.number);
            }
            return Err(error);
        }
        self.release_staging(false)?;
        // Before systemd 251, udev drops an event that comes while the disk is locked.
        if !links::is_linked(self.host, &self.attached.id) {
            events::announce_change(self.host, &self.attached.disk.block)?;
        }
        Ok(done)
    }

    /// Prepares a filesystem that still has our marker, and then gives up the right to format it again.
    fn finish_new(&self, plan: &Plan, done: &mut Done) -> Result<()> {
        let (device, staging, to_copy) = (&plan.observation.device, staging_dir(self.host, self.name), plan.to_copy());
        let sources: Vec<&Target> = to_copy.iter().map(|vacancy| &vacancy.target).collect();
        // With its own options, so that a bad one stops the job before there is a copy to go stale.
        let options = [&self.volume.options[..], &["rw".into()]].concat();
        kernel::mount(device, plan.action.filesystem(), &options, &staging)
            .with_context(|| format!("cannot mount {}", self.subject()))?;
        let prepared = prepare::new_filesystem(self.host, &staging, self.volume, &sources).and_then(|copied| {
            to_copy
                .iter()
                .filter(|_| copied)
                .try_for_each(|vacancy| self.clear_the_way(&vacancy.target.path, true, done))?;
            copy::conclude(&staging)
        });
        kernel::unmount(&staging)?;
        prepared.with_context(|| format!("cannot finish {}", self.subject()))?;
        if device.is_claimed() {
            stop!(Failed, "cannot finish {}: it is still mounted in another namespace; run this again", self.subject());
        }
        Marker::erase(device)
    }

    fn expose(&self, plan: &Plan, done: &mut Done) -> Result<()> {
        let (device, staging) = (&plan.observation.device, staging_dir(self.host, self.name));
        let is_used = matches!(plan.action, Action::Mount(_));
        self.record(done);
        if plan.vacancies.iter().any(|vacancy| vacancy.fstab.is_none()) {
            if !device.is_mounted_at(&staging) {
                kernel::mount(device, plan.action.filesystem(), &self.volume.options, &staging)
                    .with_context(|| format!("cannot mount {}", self.subject()))?;
            }
            kernel::set_propagation(&staging, MsFlags::MS_PRIVATE)?;
            self.refuse_unfinished_copy(&staging)?;
            for Vacancy { target, .. } in &plan.vacancies {
                if is_used && !target.below(&staging).exists() {
                    done.warnings.push(format!(
                        "{} had no directory for {}, so that starts empty",
                        self.subject(),
                        target.path.display()
                    ));
                }
                prepare::subdirectory(self.host, &staging, target)
                    .with_context(|| format!("cannot mount {}", self.subject()))?;
            }
        }
        for Vacancy { target, survey, fstab } in &plan.vacancies {
            let path = &target.path;
            if !device.is_mounted_at(path) {
                // Again, since a service may have started there during a format or a check.
                self.survey(path, &Mounts::read(self.host)?, survey.data.is_some())?;
                self.clear_the_way(path, false, done)?;
                if fstab.is_some() {
                    kernel::mount_by_fstab(self.host, path)?
                } else {
                    kernel::bind(&target.below(&staging), path)?
                }
            }
            if !target.is_mounted(&Mounts::read(self.host)?, &device.number) {
                kernel::unmount(path).unwrap_or_else(|error| log::warn!("{error:#}"));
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

    fn clear_the_way(&self, path: &Path, copied: bool, done: &mut Done) -> Result<()> {
        if let Some(aside) = vacate(path)? {
            let what = match self.volume.existing_data {
                _ if copied => "were copied to the volume",
                _ if Survey::take(self.host, &aside, &Mounts::read(self.host)?, false)?.data.is_none() => "were empty",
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
        let ours = vacancies
            .iter()
            .filter(|vacancy| vacancy.fstab.is_none())
            .map(|vacancy| &vacancy.target.path)
            .chain([&staging]);
        for path in ours.filter(|path| mounts.at(path).is_some_and(|mount| mount.device == number)) {
            kernel::unmount(path).unwrap_or_else(|error| log::warn!("{error:#}"));
        }
    }
}
