//! Whether what is written to a volume's directories reaches the volume.

use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::directories::{Content, Directory, Place};
use crate::doctor::node::{Declared, Storage};
use crate::reason::{Class, Obstacle};
use crate::storage::block::VolumeId;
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
    let finding = Finding::new(Kind::WrongDiskMounted, message).with_evidence(disk.describe());

    let declared = storage.declared.iter().find(|declared| place.declared_as.as_ref() == Some(&declared.name));
    if let Some(declared @ Declared { name, moved_from: Some(earlier), .. }) = declared
        && disk.is_volume(earlier)
    {
        let finding = finding.with_fix(format!("stop its services, and run `novanode volume unmount {name}`"));
        return Some(with_moved_tag(finding, declared, earlier));
    }
    Some(finding.with_fix("stop whatever uses it, unmount it, and check both disks: each may hold the other's data"))
}

/// Adds the two ways out for a volume whose tag was on `earlier` when it was last mounted.
fn with_moved_tag(finding: Finding, declared: &Declared, earlier: &VolumeId) -> Finding {
    let Declared { name, selector, .. } = declared;

    finding
        .with_evidence(format!("{selector} has moved: it was on volume {earlier} at the last mount"))
        .with_fix(format!("if the new volume is the one you mean, run `novanode boot --accept-new-volume {name}`"))
        .with_fix(format!("if not, declare it with `id: {earlier}`, and run `novanode boot`"))
}

/// Finds a volume in novanode's config that is broken, full or not mounted.
fn check_declared(declared: &Declared, storage: &Storage) -> Option<Finding> {
    let name = &declared.name;

    if let Some(Obstacle { reason, message }) = &declared.obstacle
        && reason.class() == Class::Broken
    {
        let (what, steps) = message.split_once('\n').unwrap_or((message, ""));
        let finding = Finding::new(Kind::VolumeBroken, what).with_evidence(format!("its state is broken ({reason})"));
        return Some(finding.with_fix_steps(steps.lines()));
    }
    if let Some(shortage) = &declared.shortage {
        let or_extend = format!(", or extend it in Cinder and run `novanode volume grow {name}`");
        let finding = Finding::new(Kind::VolumeFull, format!("volume {name} is full"))
            .with_evidence(shortage)
            .with_fix(format!("free some room on it{}", if declared.is_local { "" } else { &or_extend }));
        return Some(finding);
    }

    let bare = storage.directories.iter().find(|dir| dir.place.declared_as.as_ref() == Some(name) && dir.is_bare())?;
    let message = format!("volume {name} is not mounted at {}", bare.place.path.display());
    let finding = Finding::new(Kind::VolumeNotMounted, message);
    if let Some(earlier) = &declared.moved_from {
        return Some(with_moved_tag(finding, declared, earlier));
    }

    // A refusal says in its later lines what to do, and to mount it as it is would be refused again.
    let why = declared.obstacle.as_ref().map_or("", |obstacle| &obstacle.message);
    let is_refused = declared.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason.class() == Class::Refused);
    if is_refused && let Some((what, steps)) = why.split_once('\n') {
        return Some(finding.with_evidence(what).with_fix_steps(steps.lines()));
    }

    let fix = format!("see that it is attached, and run `novanode volume mount {name}`");
    Some(finding.with_evidence_lines(why.lines()).with_fix(fix))
}
