//! The refusals that come from what this node remembers. `--accept-new-volume` waives these, and no others.

use super::{Case, Past, Request, Tenure};
use crate::config::Selector;
use crate::reason::{Obstacle, Reason};
use crate::storage::block::VolumeId;
use crate::storage::history::MountHistory;
use crate::storage::mount::Target;
use crate::text::printable;
use crate::uuid::Uuid;
use std::sync::Arc;

pub fn has_been_mounted(case: Case) -> bool {
    case.facts.history.as_ref().is_ok_and(|history| history.has_mounted(&case.facts.id))
}

/// One volume beside the history. It needs no facts about a disk, so it serves for somebody else's stack too.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub request: Request<'a>,
    pub id: &'a VolumeId,
    /// Or why it cannot be read.
    pub history: &'a Result<Arc<MountHistory>, String>,
    pub instance: Option<&'a Uuid>,
}

impl<'a> Memory<'a> {
    pub fn of(Case { request, facts }: Case<'a>) -> Self {
        Self { request, id: &facts.id, history: &facts.history, instance: facts.instance.as_ref() }
    }

    /// Refuses a tag that now leads to another volume.
    pub fn refuse_moved_tag(self) -> Result<(), Obstacle> {
        let Self { request: Request { name, volume, .. }, id, .. } = self;
        let Selector::Tag(tag) = &volume.selector else { return Ok(()) };
        if !self.counts() {
            return Ok(());
        }

        let earlier = match (self.history, self.instance) {
            (Ok(history), Some(instance)) => history.volume_of(tag, instance),
            _ => None,
        };
        let advice = format!("if that is the volume you mean, {}", how_to_accept(name));

        match (earlier, self.gap()) {
            (Some(earlier), _) if !earlier.matches(id) => Err(Reason::TagMoved.because(format!(
                "refusing to mount volume {name}: tag {tag} has moved from {earlier} to {id}\n{advice}"
            ))),
            (None, Some(why)) => Err(Reason::HistoryUnreadable
                .because(format!("cannot tell whether tag {tag} has moved to volume {id}: {why}\n{advice}"))),
            _ => Ok(()),
        }
    }

    /// Refuses a known volume that has come back with another filesystem, on which its services would start empty.
    /// `now` is the UUID of the one that it holds, and `subject` what messages call the volume.
    pub fn refuse_other_filesystem(self, subject: &str, now: Option<&str>) -> Result<(), Obstacle> {
        let (Ok(history), Some(now)) = (self.history, now) else { return Ok(()) };
        if !self.counts() || self.request.volume.disposable {
            return Ok(());
        }

        match history.filesystem_uuid(self.id, self.request.volume.partition) {
            Some(before) if before != now => Err(Reason::FilesystemReplaced.because(format!(
                "refusing to use {subject}: it held the filesystem {} when it was last mounted here, \
                 and now holds another, {}\n\
                 if that is the data you mean, {}",
                printable(before),
                printable(now),
                how_to_accept(self.request.name)
            ))),
            _ => Ok(()),
        }
    }

    /// Whether the volume's tag, directories and filesystem are held against the history.
    fn counts(self) -> bool {
        self.request.tenure == Tenure::Declared && self.request.past != Past::Accepted
    }

    fn gap(self) -> Option<String> {
        match self.history {
            Ok(history) => history.gap(),
            Err(why) => Some(why.clone()),
        }
    }
}

/// Refuses a declaration that now leads to other data: its tag to another volume, or a path to another directory.
pub fn refuse_changed_route(case: Case) -> Result<(), Obstacle> {
    let memory = Memory::of(case);
    memory.refuse_moved_tag()?;

    match &case.facts.history {
        Ok(history) if memory.counts() => {
            refuse_changed_directory(history, case.request.name, &case.facts.id, &case.facts.targets())
        }
        _ => Ok(()),
    }
}

/// A change from `mount` to `binds`, or of a bind's name, would show a service another directory, most likely empty.
pub fn refuse_changed_directory(
    history: &MountHistory,
    name: &str,
    id: &VolumeId,
    targets: &[Target],
) -> Result<(), Obstacle> {
    let Some((target, before)) = history.changed_directory(id, targets) else { return Ok(()) };

    Err(Reason::DirectoryChanged.because(format!(
        "refusing to mount volume {name}: {} showed the volume's directory {}, and would now show {}\n\
         move the files on the volume to match, then {}",
        target.path.display(),
        before.display(),
        target.directory().display(),
        how_to_accept(name)
    )))
}

/// Refuses to format a disk that is known to have held data. A back end in trouble can answer with zeros.
pub fn refuse_if_emptied(case: Case) -> Result<(), Obstacle> {
    let why = match case.request.past {
        Past::Accepted => return Ok(()),
        _ if case.request.volume.disposable => return Ok(()),
        _ if has_been_mounted(case) && case.facts.is_local => {
            "the local disk that held it is gone, and this one is empty, as after a shelve or an evacuation"
        }
        _ if has_been_mounted(case) => "it held a filesystem when it was last mounted here, and now shows none",
        _ if takes_the_place_of_a_local_volume(case) => {
            "it is empty, and its path was on a local disk under another `tag` or `local`"
        }
        Past::HeldData => "it held data at an earlier try, and now shows none",
        Past::Counts => return Ok(()),
    };

    Err(case.refuse(Reason::Emptied, why, how_to_start_empty(case)))
}

/// Unlike a new `id`, a new name for local disks does not say that other data is meant.
fn takes_the_place_of_a_local_volume(Case { facts, .. }: Case) -> bool {
    match (&facts.history, &facts.instance) {
        (Ok(history), Some(instance)) => facts.is_local && history.had_local_volume_at(&facts.targets(), instance),
        _ => false,
    }
}

/// Refuses to format while the history cannot say that the disk is new.
pub fn refuse_if_unknown(case: Case) -> Result<(), Obstacle> {
    match Memory::of(case).gap() {
        Some(why) if case.request.past != Past::Accepted && !case.request.volume.disposable => {
            let why = format!("cannot tell whether it has held a filesystem: {why}");
            Err(case.refuse(Reason::HistoryUnreadable, why, how_to_start_empty(case)))
        }
        _ => Ok(()),
    }
}

fn how_to_start_empty(case: Case) -> String {
    let declare = if case.request.tenure == Tenure::Declared { "" } else { "declare it and " };

    format!("if it is meant to start empty, {declare}{}", how_to_accept(case.request.name))
}

fn how_to_accept(name: &str) -> String {
    format!("run `novanode boot --accept-new-volume {name}`")
}
