//! Looks at the disk and its mount points, and settles what to do. Nothing here writes.

use super::Job;
use crate::config::{ExistingData, Filesystem};
use crate::exit::stop;
use crate::host::command;
use crate::host::mounts::{Mounts, fstab_targets};
use crate::text::{printable, size};
use crate::volume::decide::{Action, decide};
use crate::volume::mount_point::Survey;
use crate::volume::{Done, Observation, Target, format, option_words, prepare, staging_dir};
use anyhow::{Context, Result};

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
    pub in_fstab: bool,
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
        let vacancies = self.survey(absent, &mounts)?;
        let by_fstab_alone = vacancies.iter().all(|vacancy| vacancy.in_fstab);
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
    fn check_ahead(&self, plan: &Plan) -> Result<()> {
        let (Plan { observation, action, wants_check, .. }, to_copy) = (plan, plan.to_copy());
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
