//! Whether what is written to a volume's directories reaches the volume.

use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::directories::{Content, Directory, Place};
use crate::doctor::node::{Declared, Storage};
use crate::reason::{Class, Obstacle};
use crate::text::quoted;
use std::path::Path;

/// Checks every directory, of CSI's and of novanode's, and then every volume in novanode's config.
pub fn check(storage: &Storage) -> Vec<Finding> {
    let mut findings = Vec::new();
    for dir in &storage.directories {
        if let Some(finding) = check_directory(dir, storage) {
            findings.push(Finding { volume: dir.place.volume.clone(), ..finding });
        }
    }

    for declared in &storage.declared {
        if let Some(finding) = check_declared(declared, storage) {
            findings.push(Finding { volume: declared.id.clone(), ..finding });
        }
    }
    findings
}

/// Finds a directory whose writes go to another disk than the volume.
fn check_directory(dir: &Directory, storage: &Storage) -> Option<Finding> {
    let place = &dir.place;
    match &dir.content {
        Content::Files(name) => {
            Some(on_root_disk(place, &format!("it is a plain directory, and holds {}", quoted(name))))
        }
        Content::BindOfPlainDirectory => {
            Some(on_root_disk(place, "it is a bind of a staging directory with no mount on it"))
        }
        Content::Mounted(Some(device)) => check_mounted_disk(place, device, storage),
        Content::Mounted(None) | Content::Absent | Content::Empty | Content::Unreadable => None,
    }
}

fn on_root_disk(place: &Place, evidence: &str) -> Finding {
    let last_step = if place.declared_as.is_some() {
        "then empty the directory or set `existing-data`, and run `novanode boot`"
    } else {
        "then empty the directory and start the pod again, so that the volume is staged"
    };

    let message = format!("what is written to {} goes to the node's own disk, not to the volume", place.path.display());
    Finding::new(Kind::DataOnRootDisk, message)
        .with_evidence(evidence)
        .with_fix(
            "stop whatever uses it and copy those files away first: \
             they are not on the volume, and a mount would hide them",
        )
        .with_fix(last_step)
}

/// Finds a place where `device` is mounted, and is not the volume that belongs there.
fn check_mounted_disk(place: &Place, device: &Path, storage: &Storage) -> Option<Finding> {
    let id = place.volume.as_ref()?;
    let disk = storage.disk_at(device)?;

    // A disk that will not give its serial just now may still be the right one.
    let may_be_right = disk.id.is_none() && !storage.has_disk_for(id);
    if disk.is_volume(id) || may_be_right {
        return None;
    }

    let message = format!("{} should show volume {id}, and shows another disk", place.path.display());
    let finding = Finding::new(Kind::WrongDiskMounted, message)
        .with_evidence(disk.describe())
        .with_fix("stop whatever uses it, unmount it, and check both disks: each may hold the other's data");
    Some(finding)
}

/// Finds a volume in novanode's config that is broken, full or not mounted.
fn check_declared(declared: &Declared, storage: &Storage) -> Option<Finding> {
    let name = &declared.name;

    if let Some(Obstacle { reason, message }) = &declared.obstacle
        && reason.class() == Class::Broken
    {
        let (what, steps) = message.split_once('\n').unwrap_or((message, ""));
        let finding = Finding::new(Kind::VolumeBroken, what).with_evidence(format!("its state is broken ({reason})"));
        return Some(steps.lines().fold(finding, Finding::with_fix));
    }
    if let Some(shortage) = &declared.shortage {
        let finding = Finding::new(Kind::VolumeFull, format!("volume {name} is full"))
            .with_evidence(shortage)
            .with_fix(format!("free some room on it, or extend it in Cinder and run `novanode volume grow {name}`"));
        return Some(finding);
    }

    let bare = storage.directories.iter().find(|dir| dir.place.declared_as.as_ref() == Some(name) && dir.is_bare())?;
    let why = declared.obstacle.as_ref().map_or("", |obstacle| &obstacle.message);
    let message = format!("volume {name} is not mounted at {}", bare.place.path.display());
    let finding = Finding::new(Kind::VolumeNotMounted, message)
        .with_evidence_lines(why.lines())
        .with_fix(format!("see that it is attached, and run `novanode volume mount {name}`"));
    Some(finding)
}
