//! Makes an empty mount point immutable, so that nothing can start on it while its volume is away.

use super::{DeclaredPaths, Target, look_under, mount_point, parent};
use crate::config::Volume;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::step_report::StepReport;
use crate::sys::Host;
use crate::sys::machine::Protection;
use crate::sys::memo::Memo;
use crate::sys::mounts::Mounts;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const FILE: StateFile<Protected> = StateFile::new(catalog::PROTECTED_PATHS);

/// The directories that were made immutable, so that each can be given back once no volume is declared for it.
#[derive(Default, Serialize, Deserialize)]
struct Protected {
    paths: BTreeSet<PathBuf>,
}

fn protected_paths(host: &Host) -> Arc<BTreeSet<PathBuf>> {
    static PARSED: Memo<BTreeSet<PathBuf>> = Memo::new();

    FILE.load_shared(host, &PARSED, |protected| Ok(protected.paths)).unwrap_or_default().unwrap_or_default()
}

/// Puts a path on the stored list, or takes it off.
fn note(host: &Host, path: &Path, protection: Protection) -> Result<()> {
    with_files(host, |writer| {
        let stored = protected_paths(host);
        if stored.contains(path) == (protection == Protection::Immutable) {
            return Ok(());
        }

        let mut paths = Arc::unwrap_or_clone(stored);
        match protection {
            Protection::Immutable => paths.insert(path.to_owned()),
            Protection::Writable => paths.remove(path),
        };
        FILE.save(writer, &Protected { paths })?;
        Ok(())
    })
}

/// Protects an empty directory, and returns whether that is new. Some filesystems cannot; the gates still hold there.
pub fn protect(host: &Host, path: &Path) -> Result<bool> {
    note(host, path, Protection::Immutable)?;

    let protected = host.machine()?.protect(path, Protection::Immutable);
    protected.with_context(|| format!("cannot write-protect the mount point {}", path.display()))
}

/// Protects those of a volume's mount points that are bare. One that holds data is left for `existing-data` to settle.
/// The caller holds the volume's lock.
pub fn protect_if_bare(host: &Host, volume: &Volume, declared: &DeclaredPaths, report: &mut StepReport) -> Result<()> {
    let mounts = Mounts::read(host)?;

    for target in Target::all(host, volume) {
        let path = &target.path;
        if !mount_point::is_bare(host, &mounts, path) || mount_point::has_open_entries(host, path)? {
            continue;
        }
        // Below a mount that is still to come, this is not the directory that the volume will cover.
        let is_on_absent_volume = declared.above(path).any(|outer| mounts.at(outer).is_none());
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

    note(host, path, Protection::Writable)?;
    Ok(lifted)
}

pub fn lift_all(host: &Host, report: &mut StepReport) -> Result<()> {
    for path in protected_paths(host).iter() {
        if lift(host, path)? {
            report.add(&format!("lifted the write protection of {}", path.display()));
        }
    }
    Ok(())
}

/// Gives back the mount points that are not among the `claimed` any more.
pub fn lift_unclaimed(host: &Host, claimed: &BTreeSet<PathBuf>, report: &mut StepReport) -> Result<()> {
    let mounts = Mounts::read(host)?;

    for path in protected_paths(host).difference(claimed) {
        if mounts.at(path).is_some() {
            continue;
        }
        // One that is on a volume which is away has to wait for it.
        if !host.exists(path) && claimed.iter().any(|outer| path.starts_with(outer)) {
            continue;
        }

        match lift(host, path) {
            Ok(true) => report.add(&format!("{} is a plain directory again", path.display())),
            result => report.warn_if_failed(result),
        }
    }
    Ok(())
}
