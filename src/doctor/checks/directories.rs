//! Whether what is written to a volume's directories reaches the volume.

use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::Storage;
use crate::doctor::node::directories::{Content, Directory};
use crate::text::quoted;

pub fn check(storage: &Storage) -> Vec<Finding> {
    let mut findings: Vec<Finding> = storage.directories.iter().filter_map(|dir| misdirected(dir, storage)).collect();
    for declared in &storage.declared {
        let is_own = |dir: &&Directory| dir.place.declared_as.as_ref() == Some(&declared.name);
        let is_bare = |dir: &&Directory| matches!(dir.content, Content::Absent | Content::Empty);
        if let Some(dir) = storage.directories.iter().filter(is_own).find(is_bare) {
            let message = format!("volume {} is not mounted at {}", declared.name, dir.place.path.display());
            let fix = format!("see that it is attached, and run `novanode volume mount {}`", declared.name);
            let evidence = declared.absence.iter().flat_map(|why| why.lines()).map(Into::into);
            let finding = Kind::VolumeNotMounted.found(message, &[&fix]).because(evidence);
            findings.push(Finding { volume: declared.id.clone(), ..finding });
        }
    }
    findings
}

fn misdirected(Directory { place, content }: &Directory, storage: &Storage) -> Option<Finding> {
    let path = place.path.display();
    let on_root_disk = |evidence: String| {
        let steps = [
            "stop whatever uses it and copy those files away first: they are not on the volume, and a mount would hide them",
            if place.declared_as.is_some() {
                "then empty the directory or set `existing-data`, and run `novanode boot`"
            } else {
                "then empty the directory and start the pod again, so that the volume is staged"
            },
        ];
        let message = format!("what is written to {path} goes to the node's own disk, not to the volume");
        Kind::DataOnRootDisk.found(message, &steps).because([evidence])
    };
    let finding = match content {
        Content::Files(name) => on_root_disk(format!("it is a plain directory, and holds {}", quoted(name))),
        Content::BindOfPlainDirectory => on_root_disk("it is a bind of a staging directory with no mount on it".into()),
        Content::Mounted(Some(device)) => {
            let id = place.volume.as_ref()?;
            let disk = storage.disks.iter().find(|disk| disk.device == *device).filter(|disk| !disk.is(id))?;
            // A disk that will not give its serial just now may still be the right one.
            if disk.id.is_none() && !storage.disks.iter().any(|other| other.is(id)) {
                return None;
            }
            let fix = "stop whatever uses it, unmount it, and check both disks: each may hold the other's data";
            let message = format!("{path} should show volume {id}, and shows another disk");
            Kind::WrongDiskMounted.found(message, &[fix]).because([disk.describe()])
        }
        _ => return None,
    };
    Some(Finding { volume: place.volume.clone(), ..finding })
}
