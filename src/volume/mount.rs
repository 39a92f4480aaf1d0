//! Takes one attached volume to mounted. Everything that can refuse does so before the first write.

use super::copy::UNFINISHED;
use super::decide::{Action, Refusal, decide};
use super::device::{Device, block_of};
use super::ledger::Ledger;
use super::marker::Marker;
use super::mount_point::{Survey, vacate};
use super::observe::{Observation, csi_owner};
use super::{Done, Target, format, kernel, prepare, protect, staging_dir};
use crate::config::{ExistingData, Filesystem, Selector, Tag, Volume};
use crate::disk::events;
use crate::exit::{Exit, stop};
use crate::host::mounts::{Mount, Mounts, fstab_targets};
use crate::host::write::Writer;
use crate::host::{Host, command};
use crate::names::{Attached, links};
use crate::text::{joined, printable, size};
use anyhow::{Context, Result};
use nix::mount::MsFlags;
use std::path::Path;

pub struct Job<'a> {
    pub host: &'a Host,
    pub name: &'a str,
    pub volume: &'a Volume,
    pub attached: &'a Attached,
    pub dry_run: bool,
    /// It will be mounted at every boot, so its mount points are ours to protect.
    pub is_declared: bool,
    /// Forget what this node knows of the volume's past.
    pub accept_new: bool,
}

/// A target that is still to be mounted.
struct Vacancy<'a> {
    target: Target<'a>,
    survey: Survey,
    in_fstab: bool,
}

impl Job<'_> {
    pub fn run(&self) -> Result<Done> {
        let block = block_of(self.host, self.attached, self.volume.partition)?;
        let (number, staging) = (block.number(self.host).unwrap_or_default(), staging_dir(self.host, self.name));
        let mounts = Mounts::read(self.host)?;
        let (present, absent): (Vec<Target>, Vec<Target>) =
            Target::all(self.host, self.volume).into_iter().partition(|target| target.is_mounted(&mounts, &number));
        let mounted = present.first().and_then(|target| mounts.at(&target.path));
        let place = format!("{} at {}", block.node().display(), joined(self.volume.paths().map(Path::display), ", "));
        if self.acts() {
            kernel::require_host_namespace()?;
        }
        self.consult_ledger()?;
        if let Some(owner) = csi_owner(self.host, self.attached) {
            return Err(self.refuse(&Refusal::Csi(owner)));
        }
        let running = mounted.map(|mount| self.accept_mounted(mount)).transpose()?;
        if absent.is_empty() {
            let mut done = Done::saying(format!("{place} is mounted"));
            if self.acts() {
                self.record(&mut done);
                self.release_staging(&mounts)?;
            }
            return Ok(done);
        }

        let is_staged = mounts.at(&staging).is_some();
        if is_staged && self.acts() && mounted.is_none() {
            // Left by a run that was killed.
            kernel::unmount(&staging)?;
        }
        let vacancies = self.survey(absent, &mounts)?;
        let by_fstab_alone = vacancies.iter().all(|vacancy| vacancy.in_fstab);
        let mut observation = Observation::take(self.host, self.attached, self.volume.partition, self.acts())?;
        // The user may be ourselves, or systemd's fsck for the line in fstab.
        if running.is_some()
            || is_staged && !self.acts()
            || by_fstab_alone
                && observation.facts.superblock.is_some()
                && block.mounts(self.host, &mounts).next().is_none()
        {
            observation.facts.user = None;
        }
        if self.accept_new {
            observation.facts.mounted_before = Ok(false);
        }
        let action = running
            .map_or_else(|| decide(&observation.facts, self.volume), |found| Ok(Action::Mount(found)))
            .map_err(|refusal| self.refuse(&refusal))?;
        let is_new = !matches!(action, Action::Mount(_));
        let to_copy: Vec<&Vacancy> = vacancies
            .iter()
            .filter(|vacancy| {
                is_new && self.volume.existing_data == ExistingData::Copy && vacancy.survey.data.is_some()
            })
            .collect();
        let may_write = !observation.facts.read_only
            && !self.volume.options.iter().any(|option| option.split(',').any(|word| word == "ro"));
        let wants_check = may_write
            && running.is_none()
            && !by_fstab_alone
            && observation.facts.superblock.as_ref().is_some_and(|block| block.wants_check);
        self.check_ahead(&observation, action, wants_check, &to_copy)?;
        if !self.acts() {
            return Ok(self.foretell(action, &place, &vacancies, !to_copy.is_empty()));
        }

        let (device, filesystem) = (&observation.device, action.filesystem());
        if let Action::Format(_) = action {
            log::info!("formatting volume {} ({}) as {filesystem}", self.name, device.node().display());
            format::make(
                device,
                &self.attached.id,
                filesystem,
                self.volume.filesystem_label.as_deref(),
                observation.facts.marker.as_ref(),
            )?;
        } else if wants_check {
            log::info!("checking volume {} ({}), which was not unmounted cleanly", self.name, device.node().display());
            format::check_ext4(device, self.name)?;
        }
        device.unlock()?;
        let copied = is_new && self.finish_new(device, filesystem, &to_copy)?;
        let verb = if is_new { format!("made {filesystem} on and mounted") } else { "mounted".into() };
        let mut done = Done { changed: true, message: format!("{verb} {place}"), warnings: Vec::new() };
        if observation.facts.read_only {
            done.warnings.push(format!("volume {} is attached read-only", self.name));
        }
        self.record(&mut done);
        let exposed = self.expose(device, filesystem, &vacancies, copied, &mut done);
        if exposed.is_err() && mounted.is_none() {
            self.undo(&vacancies, &number);
        }
        exposed?;
        self.release_staging(&Mounts::read(self.host)?)?;
        // Before systemd 251, udev drops an event that comes while the disk is locked.
        if self.is_declared && !links::is_linked(self.host, &self.attached.id) {
            events::announce_change(self.host, &self.attached.disk.block)?;
        }
        Ok(done)
    }

    fn acts(&self) -> bool {
        !self.dry_run && self.host.is_live()
    }

    fn tag(&self) -> Option<&Tag> {
        if let Selector::Tag(tag) = &self.volume.selector { Some(tag) } else { None }
    }

    fn subject(&self) -> String {
        format!("volume {} ({})", self.name, self.attached.disk.block.node().display())
    }

    fn refuse(&self, refusal: &Refusal) -> anyhow::Error {
        Exit::Refused.because(format!(
            "refusing to use {}: {refusal}\n{}",
            self.subject(),
            refusal.advice(self.name, self.volume)
        ))
    }

    fn consult_ledger(&self) -> Result<()> {
        match self.tag() {
            _ if self.accept_new && self.acts() => Ledger::forget(self.host, &self.attached.id, self.tag()),
            Some(tag) if !self.accept_new && self.is_declared => {
                Ledger::refuse_moved_tag(self.host, self.name, tag, &self.attached.id)
            }
            _ => Ok(()),
        }
    }

    /// A root disk that is full must not keep a volume from being mounted.
    fn record(&self, done: &mut Done) {
        if let Err(error) = Ledger::record(self.host, &self.attached.id, self.tag().filter(|_| self.is_declared)) {
            done.warnings.push(format!("cannot record that volume {} holds a filesystem: {error:#}", self.name));
        }
    }

    fn accept_mounted(&self, mount: &Mount) -> Result<Filesystem> {
        self.refuse_unfinished_copy(&self.host.path(&mount.target))?;
        let found =
            mount.filesystem.parse().ok().filter(|&found| self.volume.filesystem.is_none_or(|wanted| wanted == found));
        found.ok_or_else(|| {
            self.refuse(&Refusal::OtherFilesystem {
                found: printable(&mount.filesystem),
                wanted: self.volume.filesystem,
            })
        })
    }

    fn refuse_unfinished_copy(&self, root: &Path) -> Result<()> {
        if root.join(UNFINISHED).exists() {
            stop!(
                Refused,
                "refusing to use {}: it holds an interrupted copy in {UNFINISHED}\nthe originals were not touched; use a new volume",
                self.subject()
            );
        }
        Ok(())
    }

    fn survey<'t>(&self, targets: Vec<Target<'t>>, mounts: &Mounts) -> Result<Vec<Vacancy<'t>>> {
        let (fstab, refuses) = (fstab_targets(self.host)?, self.volume.existing_data == ExistingData::Refuse);
        let survey = |target: Target<'t>| {
            let survey = Survey::take(self.host, &target.path, mounts, !refuses)?;
            if let Some(file) = survey.data.as_ref().filter(|_| refuses) {
                stop!(
                    Refused,
                    "refusing to mount {} on {}: it would hide files such as {}\nmove them away, or set `existing-data: copy` or `hide` in the config",
                    self.subject(),
                    target.path.display(),
                    printable(&file.to_string_lossy())
                );
            }
            survey.refuse_if_open(self.host, &target.path)?;
            Ok(Vacancy { in_fstab: fstab.contains(&target.path), target, survey })
        };
        targets.into_iter().map(survey).collect()
    }

    /// Whatever could stop the job halfway and can be known now.
    fn check_ahead(
        &self,
        observation: &Observation,
        action: Action,
        wants_check: bool,
        to_copy: &[&Vacancy],
    ) -> Result<()> {
        let bytes: u64 = to_copy.iter().map(|vacancy| vacancy.survey.bytes).sum();
        if bytes > observation.facts.length / 10 * 9 {
            stop!(
                Refused,
                "refusing to format {}: the {} to copy would not fit\nextend the volume",
                self.subject(),
                size(bytes)
            );
        }
        if let Some(root) = to_copy.iter().find(|vacancy| vacancy.target.subdirectory.is_none())
            && let Some(name) = self
                .volume
                .binds
                .keys()
                .find(|name| self.host.entry(root.target.path.join(name)).symlink_metadata().is_ok())
        {
            stop!(
                Refused,
                "refusing to format {}: {} has an entry {name}, and a bind has that name too",
                self.subject(),
                root.target.path.display()
            );
        }
        if !self.host.is_live() {
            return Ok(());
        }
        for owner in self.volume.owner.iter().chain(self.volume.binds.values().flat_map(|bind| &bind.owner)) {
            owner.resolve(self.host).with_context(|| format!("cannot mount {}", self.subject()))?;
        }
        let tools = [
            ("mount", true),
            (format::maker(action.filesystem()), matches!(action, Action::Format(_))),
            (format::CHECKER, wants_check),
            ("cp", !to_copy.is_empty()),
            (prepare::RELABELLER, prepare::needs_labels(self.host, self.volume)),
        ];
        let missing =
            tools.into_iter().filter(|(_, needed)| *needed).try_for_each(|(tool, _)| command::find(tool).map(drop));
        missing.with_context(|| format!("cannot mount {}, so it was not touched", self.subject()))
    }

    fn foretell(&self, action: Action, place: &str, vacancies: &[Vacancy], copies: bool) -> Done {
        let verb = match action {
            Action::Mount(_) => "mount".into(),
            Action::Finish(_) => "finish and mount".into(),
            Action::Format(filesystem) => format!("make {filesystem} on and mount"),
        };
        let occupied = vacancies.iter().filter(|vacancy| vacancy.survey.data.is_some());
        let fate = if copies { "copied to the volume and moved aside" } else { "moved aside" };
        let warnings =
            occupied.map(|vacancy| format!("the files in {} would be {fate}", vacancy.target.path.display())).collect();
        let but = if self.dry_run { "" } else { ", but not under --root" };
        Done { changed: self.dry_run, message: format!("would {verb} {place}{but}"), warnings }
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

    fn release_staging(&self, mounts: &Mounts) -> Result<()> {
        let staging = staging_dir(self.host, self.name);
        if self.volume.mount.is_some() && mounts.at(&staging).is_some() { kernel::unmount(&staging) } else { Ok(()) }
    }
}
