//! Makes an empty mount point immutable, so that nothing can start on it while its volume is away.

use super::{Target, look_under, mount_point, parent};
use crate::config::Volumes;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::step_report::StepReport;
use crate::sys::Host;
use crate::sys::machine::Protection;
use crate::sys::mounts::Mounts;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const FILE: StateFile<Protected> = StateFile::new(catalog::PROTECTED_PATHS);

/// The directories that were made immutable, so that each can be given back once no volume is declared for it.
#[derive(Default, Serialize, Deserialize)]
struct Protected {
    paths: BTreeSet<PathBuf>,
}

fn protected_paths(host: &Host) -> BTreeSet<PathBuf> {
    FILE.load_if_readable(host).unwrap_or_default().paths
}

/// Changes the stored list. `change` returns whether it did anything.
fn change_list(host: &Host, change: impl FnOnce(&mut BTreeSet<PathBuf>) -> bool) -> Result<()> {
    with_files(host, |writer| {
        let mut paths = protected_paths(host);
        if change(&mut paths) {
            FILE.save(writer, &Protected { paths })?;
        }
        Ok(())
    })
}

/// Protects an empty directory, and returns whether that is new. Some filesystems cannot; the gates still hold there.
pub fn protect(host: &Host, path: &Path) -> Result<bool> {
    change_list(host, |paths| paths.insert(path.to_owned()))?;

    let protected = host.machine()?.protect(path, Protection::Immutable);
    protected.with_context(|| format!("cannot write-protect the mount point {}", path.display()))
}

/// Protects those of a volume's mount points that are bare. One that holds data is left for `existing-data` to settle.
/// The caller holds the volume's lock.
pub fn protect_if_bare(host: &Host, volumes: &Volumes, name: &str, report: &mut StepReport) -> Result<()> {
    let mounts = Mounts::read(host)?;
    let mut unmounted: Vec<Target> = volumes.values().flat_map(|volume| Target::all(host, volume)).collect();
    unmounted.retain(|target| mounts.at(&target.path).is_none());

    for target in Target::all(host, &volumes[name]) {
        let path = &target.path;
        if !mount_point::is_bare(host, &mounts, path) || mount_point::has_open_entries(host, path)? {
            continue;
        }
        // Below a mount that is still to come, this is not the directory that the volume will cover.
        let is_on_absent_volume = unmounted.iter().any(|outer| outer.path != *path && path.starts_with(&outer.path));
        if is_on_absent_volume || parent::missing(host, &mounts, std::slice::from_ref(&target))?.is_some() {
            continue;
        }

        if let Some(aside) = mount_point::vacate(host, path)? {
            report.add(&format!("moved the placeholders in {} to {}", path.display(), aside.display()));
        }
        if protect(host, path)? {
            report.add(&format!("write-protected {} until its volume is mounted", path.display()));
        }
    }
    Ok(())
}

/// Gives one mount point back, even from under its volume, and returns whether it was protected. If that fails, the
/// path stays on the list for a later run.
pub fn lift(host: &Host, path: &Path) -> Result<bool> {
    if !protected_paths(host).contains(path) {
        return Ok(false);
    }

    let lifted = match host.machine() {
        Err(_) => Ok(false),
        Ok(machine) if Mounts::read(host)?.at(path).is_some() => {
            look_under(host, path, |covered| machine.protect(covered, Protection::Writable))
        }
        Ok(machine) => machine.protect(path, Protection::Writable),
    };
    let lifted = lifted.with_context(|| format!("cannot lift the write protection of {}", path.display()))?;

    change_list(host, |paths| paths.remove(path))?;
    Ok(lifted)
}

pub fn lift_all(host: &Host, report: &mut StepReport) -> Result<()> {
    for path in protected_paths(host) {
        if lift(host, &path)? {
            report.add(&format!("lifted the write protection of {}", path.display()));
        }
    }
    Ok(())
}

/// Gives back the mount points that are not among the `claimed` any more.
pub fn lift_unclaimed(host: &Host, claimed: &[PathBuf], report: &mut StepReport) -> Result<()> {
    let mounts = Mounts::read(host)?;

    for path in protected_paths(host) {
        if claimed.contains(&path) || mounts.at(&path).is_some() {
            continue;
        }
        // One that is on a volume which is away has to wait for it.
        if !host.exists(&path) && claimed.iter().any(|outer| path.starts_with(outer)) {
            continue;
        }

        match lift(host, &path) {
            Ok(true) => report.add(&format!("{} is a plain directory again", path.display())),
            result => report.warn_if_failed(result),
        }
    }
    Ok(())
}
