//! Looks at the disk and its mount points, and settles what to do. Nothing here writes.

use super::Job;
use crate::config::{ExistingData, Filesystem};
use crate::done::Done;
use crate::exit::stop;
use crate::storage::Observation;
use crate::storage::Target;
use crate::storage::decide::{Action, decide};
use crate::storage::fs::format;
use crate::storage::mount::fstab;
use crate::storage::mount::mount_point::Survey;
use crate::storage::mount::prepare;
use crate::storage::option_words;
use crate::storage::staging_dir;
use crate::sys::command;
use crate::sys::mounts::{Mounts, fstab_source};
use crate::text::{printable, size};
use anyhow::{Context, Result};
use std::path::Path;

pub struct Plan<'a> {
    /// Holds the disk's lock, unless this is a dry run.
    pub observation: Observation,
    pub action: Action,
    pub vacancies: Vec<Vacancy<'a>>,
    pub is_partly_mounted: bool,
    pub wants_check: bool,
    copies: bool,
}

/// A target that is still to be mounted.
pub struct Vacancy<'a> {
    pub target: Target<'a>,
    pub survey: Survey,
    /// The source in its line in fstab, if it has one.
    pub fstab: Option<String>,
}

impl Plan<'_> {
    pub fn to_copy(&self) -> Vec<&Vacancy<'_>> {
        self.vacancies.iter().filter(|vacancy| self.copies && vacancy.survey.data.is_some()).collect()
    }
}

impl Job<'_> {
    /// `mounted` is the filesystem's type, if it is already at some of its other paths.
    pub(super) fn plan<'t>(&self, absent: Vec<Target<'t>>, mounted: Option<Filesystem>) -> Result<Plan<'t>> {
        let mounts = Mounts::read(self.host)?;
        let vacancy = |target: Target<'t>| {
            let survey = self.survey(&target.path, &mounts, self.volume.existing_data != ExistingData::Refuse)?;
            Ok(Vacancy { fstab: fstab_source(self.host, &target.path)?, target, survey })
        };
        let vacancies: Vec<Vacancy> = absent.into_iter().map(vacancy).collect::<Result<_>>()?;
        let by_fstab_alone = vacancies.iter().all(|vacancy| vacancy.fstab.is_some());
        let mut observation = Observation::take(self.host, self.attached, self.volume.partition, self.acts())?;
        let facts = &mut observation.facts;
        // Its user may be a killed run of ours, which a dry run does not clear away, or systemd's fsck for fstab.
        let is_staged = mounts.at(&staging_dir(self.host, self.name)).is_some();
        let is_unmounted = observation.device.block.mounts(self.host, &mounts).next().is_none();
        if is_staged || by_fstab_alone && is_unmounted && facts.superblock.is_some() {
            facts.user = None;
        }
        if self.accept_new {
            facts.mounted_before = Ok(false);
        }
        let action = match mounted {
            Some(filesystem) => Action::Mount(filesystem),
            None => decide(facts, self.volume).map_err(|refusal| self.refuse(&refusal))?,
        };
        let may_write = !facts.read_only && !option_words(self.volume).any(|word| word == "ro");
        let is_unclean = mounted.is_none() && facts.superblock.as_ref().is_some_and(|block| block.wants_check);
        let plan = Plan {
            wants_check: is_unclean && may_write && !by_fstab_alone,
            copies: !matches!(action, Action::Mount(_)) && self.volume.existing_data == ExistingData::Copy,
            is_partly_mounted: mounted.is_some(),
            observation,
            action,
            vacancies,
        };
        self.check_ahead(&plan).map(|()| plan)
    }

    /// Refuses files that may not be moved, and any that are open.
    pub(super) fn survey(&self, path: &Path, mounts: &Mounts, may_hold_data: bool) -> Result<Survey> {
        let survey = Survey::take(self.host, path, mounts, may_hold_data)?;
        if let Some(file) = survey.data.as_ref().filter(|_| !may_hold_data) {
            stop!(
                Refused,
                "refusing to mount {} on {}: it would hide files such as {}\n\
                 move them away, or set `existing-data: copy` or `hide` in the config",
                self.subject(),
                path.display(),
                printable(&file.to_string_lossy())
            );
        }
        survey.refuse_if_open(self.host, path).map(|()| survey)
    }

    /// Whatever could stop the job halfway and can be known now.
    fn check_ahead(&self, plan: &Plan) -> Result<()> {
        let (Plan { observation, action, wants_check, .. }, to_copy) = (plan, plan.to_copy());
        for Vacancy { target, fstab, .. } in &plan.vacancies {
            if let Some(source) = fstab
                .as_ref()
                .filter(|source| !fstab::may_lead_to(self.host, source, observation, *action, self.volume))
            {
                stop!(
                    Refused,
                    "refusing to use {}: /etc/fstab mounts {} at {}\ncorrect or remove that line",
                    self.subject(),
                    printable(source),
                    target.path.display()
                );
            }
        }
        let files: u64 = to_copy.iter().map(|vacancy| vacancy.survey.count()).sum();
        // mkfs.ext4 makes an inode for each 16 KiB.
        let lacks_inodes =
            action.filesystem() == Filesystem::Ext4 && files > observation.facts.length / (16 << 10) / 10 * 9;
        let bytes: u64 = to_copy.iter().map(|vacancy| vacancy.survey.bytes).sum();
        if lacks_inodes || bytes > observation.facts.length / 10 * 9 {
            stop!(
                Refused,
                "refusing to format {}: the {files} files of {} to copy would not fit\nextend the volume",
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
            (format::CHECKER, *wants_check),
            ("cp", !to_copy.is_empty()),
            (prepare::RELABELLER, prepare::needs_labels(self.host, self.volume)),
        ];
        let missing =
            tools.into_iter().filter(|(_, needed)| *needed).try_for_each(|(tool, _)| command::find(tool).map(drop));
        missing.with_context(|| format!("cannot mount {}, so it was not touched", self.subject()))
    }

    pub(super) fn foretell(&self, plan: &Plan, place: &str) -> Done {
        let verb = match plan.action {
            Action::Mount(_) => "mount".into(),
            Action::Finish(_) => "finish and mount".into(),
            Action::Format(filesystem) => format!("make {filesystem} on and mount"),
        };
        let occupied = plan.vacancies.iter().filter(|vacancy| vacancy.survey.data.is_some());
        let fate = if plan.copies { "copied to the volume and moved aside" } else { "moved aside" };
        let warnings =
            occupied.map(|vacancy| format!("the files in {} would be {fate}", vacancy.target.path.display())).collect();
        let but = if self.dry_run { "" } else { ", but not under --root" };
        Done { changed: self.dry_run, message: format!("would {verb} {place}{but}"), warnings }
    }
}
