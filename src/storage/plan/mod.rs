//! The one place that decides about an attached volume: from facts to a list of steps, or to a refusal.
//!
//! Nothing here reads or writes. `volume probe`, dry runs and real mounts all come through `plan`, so they agree.

mod disk;
mod facts;
mod fresh;
mod layers;
mod past;
mod paths;
#[cfg(test)]
mod tests;
mod words;

pub use disk::Action;
pub use facts::{DiskFacts, DiskUser, Facts, Past, PathFacts, Request, Seen, Tenure};
pub use layers::LayerStep;
pub use past::{Memory, refuse_changed_directory};
pub use words::Tense;

use super::block::probe::Content;
use super::fs::{check, format};
use super::layer::{key, luks, stripe};
use super::mount::mount_point::Occupant;
use super::mount::{Target, copy, prepare};
use super::select::csi::CsiUse;
use crate::config::{ExistingData, Filesystem, KeySource};
use crate::reason::{Obstacle, Reason};
use crate::text::joined;
use std::fmt::Display;

/// One thing to do to a volume.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Open or make a layer. What comes after it is decided afresh.
    Layer(LayerStep),
    /// Write the marker, and run mkfs.
    Format,
    /// Run the check that a boot makes of an ext4 that was not unmounted cleanly.
    Check,
    /// Check all of a filesystem that an interrupted run made, since nothing says that its mkfs succeeded.
    CheckInFull,
    /// Give a new filesystem its modes and the files of these paths, and then erase the marker.
    Prepare { copy_from: Vec<Target> },
    /// Erase the marks that say that the layers have never been used.
    Seal,
    /// Add the mount to the history. It comes before the mount, so that no kill can leave one unrecorded.
    Remember,
    /// Mount the filesystem where only novanode sees it, and make the subdirectories that the paths show.
    Stage,
    /// Show a staged directory at its path.
    Bind(Target),
    /// Have a path mounted by its line in fstab.
    MountFromFstab(Target),
    /// Give a mounted path its SELinux labels.
    Relabel(Target),
    /// Look over mounts that someone else made.
    Adopt,
    /// Replace the volume's history. It comes last, so that a run which fails forgets nothing.
    Accept,
    /// Unmount the staging mount. A volume with only binds keeps it, as the one place that shows its root.
    Unstage,
}

impl Step {
    fn below_the_filesystem(&self) -> Option<LayerStep> {
        if let Self::Layer(step) = self { Some(*step) } else { None }
    }

    /// The programs that it runs.
    fn programs(&self, case: Case, action: Action) -> Vec<&'static str> {
        let has_key_command = matches!(case.request.volume.encryption, Some(KeySource::Command { .. }));

        match self {
            Self::Layer(LayerStep::MakeStripe | LayerStep::AssembleStripe) => vec![stripe::PROGRAM],
            Self::Layer(_) if has_key_command => vec![luks::PROGRAM, luks::CLOSER, key::TIMER],
            Self::Layer(_) => vec![luks::PROGRAM, luks::CLOSER],
            Self::Format => vec![format::maker(action.filesystem())],
            Self::Check | Self::CheckInFull => vec![check::checker(action.filesystem())],
            Self::Prepare { copy_from } if !copy_from.is_empty() => vec![copy::COPIER],
            Self::Stage | Self::MountFromFstab(_) => vec!["mount"],
            Self::Relabel(_) => vec![prepare::RELABELLER],
            _ => Vec::new(),
        }
    }
}

/// What will bring a volume into place.
#[derive(Clone, Debug)]
pub struct Plan {
    pub action: Action,
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
}

/// A request with its facts.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub request: Request<'a>,
    pub facts: &'a Facts,
}

impl Case<'_> {
    /// Everything that can refuse the volume before the first write.
    pub fn plan(self) -> Result<Plan, Obstacle> {
        let result = self.decide();

        match &result {
            Ok(plan) => log::debug!("{}: {:?}, by {:?}", self.subject(), plan.action, plan.steps),
            Err(obstacle) => log::debug!("{}: {}", self.subject(), obstacle.reason),
        }
        result
    }

    fn decide(self) -> Result<Plan, Obstacle> {
        past::refuse_changed_route(self)?;
        if let CsiUse::Staged(owner) = &self.facts.csi {
            let advice = format!("Kubernetes manages this volume; {}", self.is_it_right());
            return Err(self.refuse(Reason::StagedByCsi, format!("CSI has staged it ({owner})"), advice));
        }

        layers::refuse_plain_filesystem(self)?;
        let mounted = paths::mounted_filesystem(self)?;
        for path in self.facts.pending_paths() {
            self.check_mount_point(&path.target, &path.occupant, self.request.volume.existing_data)?;
        }

        let (layer_steps, action) = match mounted {
            Some(filesystem) => (Vec::new(), Action::Mount(filesystem)),
            None if self.facts.pending.is_empty() => (Vec::new(), disk::decide(self)?),
            None => layers::decide(self)?,
        };
        Memory::of(self).refuse_other_filesystem(&self.subject(), self.facts.disk.filesystem_uuid())?;
        // A line in fstab can be judged only by the device that it is to mount, unless that is still to be made.
        if layer_steps.is_empty() || action.is_new() {
            paths::check_fstab(self, action)?;
        }

        let mut steps: Vec<Step> = layer_steps.into_iter().map(Step::Layer).collect();
        steps.extend(self.steps(action, mounted));
        paths::check_copy(self, action)?;
        self.check_means(action, &steps)?;
        Ok(Plan { action, steps, warnings: self.warnings() })
    }

    /// What its disks show that would not be formatted over. A later try is held to that.
    pub fn seen(self) -> Seen {
        let seen_on = |disk: &DiskFacts| {
            let facts = Facts { disk: disk.clone(), ..self.facts.clone() };
            match disk.content {
                _ if disk.luks_mark.is_new || fresh::holds_nothing(Case { facts: &facts, ..self }) == Ok(true) => {
                    Seen::Nothing
                }
                Content::Blank | Content::Unreadable(_) => Seen::Nothing,
                Content::Data { .. } => Seen::Noise,
                Content::Filesystem { .. } | Content::Signature(_) | Content::Remnant { .. } => Seen::Signature,
            }
        };

        self.facts.members().map(seen_on).max().unwrap_or_default()
    }

    fn steps(self, action: Action, mounted: Option<Filesystem>) -> Vec<Step> {
        let pending = self.facts.pending_paths();
        let is_ours_to_mount = pending.iter().any(|path| path.fstab.is_none());
        let mut steps = Vec::new();

        if matches!(action, Action::Format(_)) {
            steps.push(Step::Format);
        } else if matches!(action, Action::Finish(_)) {
            steps.push(Step::CheckInFull);
        } else if mounted.is_none() && is_ours_to_mount && self.wants_check() {
            steps.push(Step::Check);
        }
        if action.is_new() {
            let copy_from = self.paths_to_copy(action).iter().map(|path| path.target.clone()).collect();
            steps.push(Step::Prepare { copy_from });
        }
        if self.facts.unfinished.has_marks {
            steps.push(Step::Seal);
        }
        if self.request.past != Past::Accepted {
            steps.push(Step::Remember);
        }

        if is_ours_to_mount {
            steps.push(Step::Stage);
        }
        for PathFacts { target, fstab, .. } in &pending {
            steps.push(match fstab {
                Some(_) => Step::MountFromFstab(target.clone()),
                None => Step::Bind(target.clone()),
            });
            if self.facts.wants_selinux_labels {
                steps.push(Step::Relabel(target.clone()));
            }
        }
        if mounted.is_some() && pending.is_empty() {
            steps.push(Step::Adopt);
        }

        if self.request.past == Past::Accepted {
            steps.push(Step::Accept);
        }
        if self.request.volume.mount.is_some() {
            steps.push(Step::Unstage);
        }
        steps
    }

    fn wants_check(self) -> bool {
        let disk = &self.facts.disk;
        let may_write = !disk.read_only && !super::mount::option_words(self.request.volume).any(|word| word == "ro");

        may_write && disk.superblock.as_ref().is_some_and(|superblock| superblock.wants_check)
    }

    /// The paths whose files go onto the volume. A filesystem that was there before wins over them.
    fn paths_to_copy(&self, action: Action) -> Vec<&PathFacts> {
        if !action.is_new() || self.request.volume.existing_data != ExistingData::Copy {
            return Vec::new();
        }

        self.facts.paths.iter().filter(|path| path.occupant.holds_data()).collect()
    }

    /// How much the directories at its paths hold, as far as they were walked.
    pub fn bytes_at_its_paths(self) -> u64 {
        let bytes_at = |path: &PathFacts| match &path.occupant {
            Occupant::Directory(contents) => contents.bytes,
            _ => 0,
        };

        self.facts.paths.iter().map(bytes_at).sum()
    }

    /// Stops at a missing program or owner now, and not halfway through.
    fn check_means(self, action: Action, steps: &[Step]) -> Result<(), Obstacle> {
        if steps.contains(&Step::Adopt) {
            return Ok(());
        }
        if let Some(error) = &self.facts.owner_error {
            return Err(Reason::Failed.because(format!("cannot mount {}: {error}", self.subject())));
        }

        let mut missing: Vec<&str> = steps.iter().flat_map(|step| step.programs(self, action)).collect();
        missing.retain(|program| self.facts.missing_programs.contains(program));
        missing.dedup();
        if !missing.is_empty() {
            let are = if missing.len() == 1 { "is" } else { "are" };
            return Err(Reason::ProgramMissing.because(format!(
                "cannot mount {}, so it was not touched: {} {are} not installed",
                self.subject(),
                missing.join(" and ")
            )));
        }

        match &self.facts.key {
            Err(Obstacle { reason, message }) if !self.facts.pending.is_empty() => {
                Err(reason.because(format!("cannot mount {}, so it was not touched: {message}", self.subject())))
            }
            _ => Ok(()),
        }
    }

    fn warnings(self) -> Vec<String> {
        let mut warnings = Vec::new();

        if self.request.tenure == Tenure::Declared
            && let Ok(history) = &self.facts.history
        {
            warnings.extend(history.warn_of_other_data(&self.facts.id, &self.facts.targets()));
        }
        warnings.extend(fresh::warn_of_strangers_filesystem(self));
        if self.request.volume.disposable
            && self.request.volume.paths().any(|path| path.iter().any(|part| part == "etcd"))
        {
            warnings.push(format!(
                "volume {} is `disposable`, so etcd would start empty if its data were lost",
                self.request.name
            ));
        }
        if let Ok(warning) = &self.facts.key {
            warnings.extend(warning.clone());
        }
        if self.facts.disk.read_only && !self.facts.pending_paths().is_empty() {
            warnings.push(format!("volume {} is attached read-only", self.request.name));
        }
        warnings
    }

    /// Refuses a path that may not be mounted on. It is asked again just before each mount.
    pub fn check_mount_point(self, target: &Target, occupant: &Occupant, policy: ExistingData) -> Result<(), Obstacle> {
        paths::check_mount_point(self, &target.path, occupant, policy)
    }

    /// The volume as messages name it.
    pub fn subject(self) -> String {
        format!("volume {} ({})", self.request.name, self.facts.disk.disk_nodes)
    }

    /// The device and its paths, as reports name them.
    pub fn place(self) -> String {
        format!("{} at {}", self.nodes(), self.paths())
    }

    fn nodes(self) -> String {
        joined(self.facts.members().map(|disk| disk.node.display()), ", ")
    }

    fn paths(self) -> String {
        joined(self.request.volume.paths().map(|path| path.display()), ", ")
    }

    /// An obstacle that says why the volume is left alone, and what to do.
    pub fn refuse(self, reason: Reason, why: impl Display, advice: impl Display) -> Obstacle {
        reason.because(format!("refusing to use {}: {why}\n{advice}", self.subject()))
    }

    /// The refusal of a filesystem that shows a copy which was never finished.
    pub fn unfinished_copy(self) -> Obstacle {
        let why = format!("it holds an interrupted copy in {}", copy::UNFINISHED);

        self.refuse(Reason::UnfinishedCopy, why, "the originals were not touched; use a new volume")
    }

    fn is_it_right(self) -> String {
        format!("check that {} is the volume you meant", self.request.volume.selector)
    }
}

impl Plan {
    /// Whether the volume is at all of its paths already.
    pub fn is_in_place(&self) -> bool {
        self.steps.contains(&Step::Adopt)
    }

    /// What it does below the filesystem.
    pub fn layer_steps(&self) -> Vec<LayerStep> {
        self.steps.iter().filter_map(Step::below_the_filesystem).collect()
    }

    /// Whether it copies files onto the volume.
    pub fn copies(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Prepare { copy_from } if !copy_from.is_empty()))
    }
}
