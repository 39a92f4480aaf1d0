//! The refusals that come from what this node remembers. `--accept-new-volume` waives these, and no others.

use super::{Case, Past, Tenure};
use crate::config::Selector;
use crate::reason::{Obstacle, Reason};
use crate::storage::block::VolumeId;
use crate::storage::history::MountHistory;
use crate::storage::mount::Target;
use crate::text::printable;

pub fn has_been_mounted(case: Case) -> bool {
    case.facts.history.as_ref().is_ok_and(|history| history.has_mounted(&case.facts.id))
}

/// Refuses a declaration that now leads to other data: its tag to another volume, or a path to another directory.
pub fn refuse_changed_route(case: Case) -> Result<(), Obstacle> {
    if !is_remembered(case) {
        return Ok(());
    }
    refuse_moved_tag(case)?;

    match &case.facts.history {
        Ok(history) => refuse_changed_directory(history, case.request.name, &case.facts.id, &case.facts.targets()),
        Err(_) => Ok(()),
    }
}

fn refuse_moved_tag(case: Case) -> Result<(), Obstacle> {
    let Selector::Tag(tag) = &case.request.volume.selector else { return Ok(()) };
    let name = case.request.name;
    let id = &case.facts.id;
    let advice = format!("if that is the volume you mean, {}", how_to_accept(name));

    let earlier = match (&case.facts.history, &case.facts.instance) {
        (Ok(history), Some(instance)) => history.volume_of(tag, instance),
        _ => None,
    };
    match (earlier, gap_in_history(case)) {
        (Some(earlier), _) if !earlier.matches(id) => Err(Reason::TagMoved
            .because(format!("refusing to mount volume {name}: tag {tag} has moved from {earlier} to {id}\n{advice}"))),
        (None, Some(why)) => Err(Reason::HistoryUnreadable
            .because(format!("cannot tell whether tag {tag} has moved to volume {id}: {why}\n{advice}"))),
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

/// Refuses a known volume that has come back with another filesystem, on which its services would start empty.
pub fn refuse_other_filesystem(case: Case) -> Result<(), Obstacle> {
    let (Ok(history), Some(now)) = (&case.facts.history, case.facts.disk.filesystem_uuid()) else { return Ok(()) };

    if case.request.volume.disposable {
        return Ok(());
    }

    match history.filesystem_uuid(&case.facts.id, case.request.volume.partition) {
        Some(before) if is_remembered(case) && before != now => {
            let why = format!(
                "it held the filesystem {} when it was last mounted here, and now holds another, {}",
                printable(before),
                printable(now)
            );
            let advice = format!("if that is the data you mean, {}", how_to_accept(case.request.name));
            Err(case.refuse(Reason::FilesystemReplaced, why, advice))
        }
        _ => Ok(()),
    }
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
        Past::HeldData => "it held data at an earlier try, and now shows none",
        Past::Counts => return Ok(()),
    };

    Err(case.refuse(Reason::Emptied, why, how_to_start_empty(case)))
}

/// Refuses to format while the history cannot say that the disk is new.
pub fn refuse_if_unknown(case: Case) -> Result<(), Obstacle> {
    match gap_in_history(case) {
        Some(why) if case.request.past != Past::Accepted && !case.request.volume.disposable => {
            let why = format!("cannot tell whether it has held a filesystem: {why}");
            Err(case.refuse(Reason::HistoryUnreadable, why, how_to_start_empty(case)))
        }
        _ => Ok(()),
    }
}

/// Whether the volume's tag, directories and filesystem are held against the history.
fn is_remembered(case: Case) -> bool {
    case.request.tenure == Tenure::Declared && case.request.past != Past::Accepted
}

fn gap_in_history(case: Case) -> Option<String> {
    match &case.facts.history {
        Ok(history) => history.gap(),
        Err(why) => Some(why.clone()),
    }
}

fn how_to_start_empty(case: Case) -> String {
    let declare = if case.request.tenure == Tenure::Declared { "" } else { "declare it and " };

    format!("if it is meant to start empty, {declare}{}", how_to_accept(case.request.name))
}

fn how_to_accept(name: &str) -> String {
    format!("run `novanode boot --accept-new-volume {name}`")
}
