//! The directory that a volume is about to cover, and the files already in it.

use crate::exit::stop;
use crate::storage::mount::openers;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::unless_missing;
use crate::sys::write::{create_dirs, sync_parent};
use crate::text::printable;
use anyhow::{Context, Result};
use fs_err as fs;
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Survey {
    /// The first entry that is neither a directory nor an empty file.
    pub data: Option<PathBuf>,
    pub bytes: u64,
    inodes: HashSet<(u64, u64)>,
}

impl Survey {
    /// Refuses a place that no setting makes fit to mount on. With `thorough` it walks on after finding data.
    pub fn take(host: &Host, path: &Path, mounts: &Mounts, thorough: bool) -> Result<Self> {
        if let Some(mount) = mounts.at_or_below(path) {
            let (source, target) = (mount.source.display(), mount.target.display());
            stop!(
                Refused,
                "{}\nunmount it, or choose another path",
                printable(&format!("refusing to mount on {}: {source} is mounted at {target}", path.display()))
            );
        }
        if std::env::current_exe().is_ok_and(|program| program.starts_with(host.path(path))) {
            stop!(
                Refused,
                "refusing to mount on {}: novanode itself is in it\nchoose a path further down",
                path.display()
            );
        }
        let mut survey = Self::default();
        let Some(top) = unless_missing(fs::symlink_metadata(host.path(path)))? else { return Ok(survey) };
        if !top.is_dir() {
            stop!(Refused, "refusing to mount on {}: it is not a directory", path.display());
        }
        let mut pending = vec![(host.path(path), top)];
        while let Some((entry, metadata)) = pending.pop().filter(|_| thorough || survey.data.is_none()) {
            if survey.inodes.insert((metadata.dev(), metadata.ino())) {
                survey.bytes += metadata.blocks() * 512;
            }
            if metadata.is_dir() {
                // A running service may remove files under us. It is found out by what it has open.
                for child in unless_missing(fs::read_dir(&entry))?.into_iter().flatten() {
                    let child = child?;
                    pending.extend(unless_missing(child.metadata())?.map(|metadata| (child.path(), metadata)));
                }
            } else if survey.data.is_none() && !(metadata.is_file() && metadata.len() == 0) {
                survey.data = Some(entry.strip_prefix(host.path(path))?.to_owned());
            }
        }
        Ok(survey)
    }

    /// With the directory itself.
    pub fn count(&self) -> u64 {
        self.inodes.len() as u64
    }

    /// A process that keeps its files open would go on writing to the originals.
    pub fn refuse_if_open(&self, host: &Host, path: &Path) -> Result<()> {
        match (self.count() > 0)
            .then(|| openers::find(host, self.count() > 1, |device, inode| self.inodes.contains(&(device, inode))))
            .flatten()
        {
            Some(openers) => stop!(
                Refused,
                "refusing to mount on {}: it is in use by {openers}\nstop that first, and run this again",
                path.display()
            ),
            None => Ok(()),
        }
    }
}

/// Where the content of `path` goes, the first time and after.
pub fn aside(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(if number == 1 { "before-novanode".into() } else { format!("before-novanode-{number}") })
}

/// Leaves an empty directory at `path`, and returns where its content went, if it had any.
pub fn vacate(path: &Path) -> Result<Option<PathBuf>> {
    create_dirs(path)?;
    if fs::read_dir(path)?.next().is_none() {
        return Ok(None);
    }
    let original = fs::metadata(path)?;
    let aside = (1..1000)
        .map(|number| aside(path, number))
        .find(|aside| aside.symlink_metadata().is_err())
        .context("too many earlier copies are beside it")?;
    fs::rename(path, &aside)?;
    fs::create_dir(path)?;
    fs::os::unix::fs::chown(path, Some(original.uid()), Some(original.gid()))?;
    fs::set_permissions(path, original.permissions())?;
    sync_parent(path)?;
    Ok(Some(aside))
}
