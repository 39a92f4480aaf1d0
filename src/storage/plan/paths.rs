//! The refusals that come from a volume's paths: what is in them, what fstab says of them, and what a copy needs.

use super::{Action, Case, disk};
use crate::config::{ExistingData, Filesystem};
use crate::reason::{Obstacle, Reason};
use crate::storage::mount::fstab::{FstabSource, Leads};
use crate::storage::mount::mount_point::{Contents, Occupant};
use crate::text::{printable, size};
use std::path::Path;

/// mkfs.ext4 makes an inode for each of these.
const BYTES_PER_INODE: u64 = 16 << 10;

/// The filesystem's type, if the volume is already at one of its paths.
pub fn mounted_filesystem(case: Case) -> Result<Option<Filesystem>, Obstacle> {
    for path in &case.facts.paths {
        match &path.occupant {
            Occupant::TheVolume { has_unfinished_copy: true, .. } => return Err(case.unfinished_copy()),
            Occupant::TheVolume { filesystem, .. } => return disk::accepted_filesystem(case, filesystem).map(Some),
            _ => {}
        }
    }
    Ok(None)
}

pub fn check_mount_point(case: Case, path: &Path, occupant: &Occupant, policy: ExistingData) -> Result<(), Obstacle> {
    let refuse =
        |reason: Reason, why: &str| Err(reason.because(format!("refusing to mount on {}: {why}", path.display())));

    match occupant {
        Occupant::TheVolume { .. } => Ok(()),
        Occupant::OtherMount { source, target } => {
            let what = printable(&format!("{} is mounted at {}", source.display(), target.display()));
            refuse(Reason::PathOccupied, &format!("{what}\nunmount it, or choose another path"))
        }
        Occupant::SystemDirectory(why) => {
            refuse(Reason::SystemDirectory, &format!("a symlink in the volume's path leads here\n{why}"))
        }
        Occupant::OwnProgram => refuse(Reason::SystemDirectory, "novanode itself is in it\nchoose a path further down"),
        Occupant::NotADirectory => refuse(Reason::NotADirectory, "it is not a directory"),

        Occupant::Directory(Contents { first_data: Some(file), .. }) if policy == ExistingData::Refuse => {
            Err(Reason::FilesInTheWay.because(format!(
                "refusing to mount {} on {}: it would hide files such as {}\n\
                 move them away, or set `existing-data: copy` or `hide` in the config; `volume mount` also takes --existing-data",
                case.subject(),
                path.display(),
                printable(&file.to_string_lossy())
            )))
        }
        // When its data moves is for a person to say. Whoever only stands in an empty directory may just leave.
        Occupant::Directory(Contents { open_by: Some(openers), first_data: Some(_), .. }) => {
            refuse(Reason::FilesInUse, &format!("it is in use by {openers}\nstop that first, and run this again"))
        }
        Occupant::Directory(Contents { open_by: Some(openers), .. }) => refuse(
            Reason::MountPointBusy,
            &format!("it is in use by {openers}\nstop that, or have it leave the directory"),
        ),
        Occupant::Directory(_) => Ok(()),
    }
}

/// Refuses a line in fstab that provably leads to another disk. What a line does mount is checked again afterwards.
pub fn check_fstab(case: Case, action: Action) -> Result<(), Obstacle> {
    for path in case.facts.pending_paths() {
        if let Some(source) = &path.fstab
            && !may_lead_to_the_volume(case, source, action)
        {
            let why = format!("/etc/fstab mounts {} at {}", printable(&source.text), path.target.path.display());
            return Err(case.refuse(Reason::FstabConflict, why, "correct or remove that line"));
        }
    }
    Ok(())
}

fn may_lead_to_the_volume(case: Case, source: &FstabSource, action: Action) -> bool {
    match &source.leads {
        Leads::Elsewhere => false,
        Leads::PerhapsHere => true,
        Leads::ToUuid(uuid) => case.facts.disk.filesystem_uuid().is_some_and(|own| own.eq_ignore_ascii_case(uuid)),
        Leads::ToLabel(label) => {
            !matches!(action, Action::Format(_)) || case.request.volume.filesystem_label.as_ref() == Some(label)
        }
    }
}

/// Refuses a copy that could not be finished, while the disk is still blank.
pub fn check_copy(case: Case, action: Action) -> Result<(), Obstacle> {
    let refuse =
        |reason: Reason, why: String| Err(reason.because(format!("refusing to format {}: {why}", case.subject())));
    let mut files = 0;
    let mut bytes = 0;

    for path in case.paths_to_copy(action) {
        let Occupant::Directory(contents) = &path.occupant else { continue };
        files += contents.files;
        bytes += contents.bytes;

        if path.target.is_the_root()
            && let Some(name) = case.request.volume.binds.keys().find(|name| contents.names.contains(*name))
        {
            let why = format!("{} has an entry {name}, and a bind has that name too", path.target.path.display());
            return refuse(Reason::FilesInTheWay, why);
        }
    }

    let length = case.facts.capacity();
    let lacks_inodes = action.filesystem() == Filesystem::Ext4 && files > length / BYTES_PER_INODE / 10 * 9;
    if lacks_inodes || bytes > length / 10 * 9 {
        let why = format!("the {files} files of {} to copy would not fit\nextend the volume", size(bytes));
        return refuse(Reason::DiskTooSmall, why);
    }
    Ok(())
}
