//! The directory that a volume is about to cover, and the files already in it.

use super::openers::{self, Sought};
use super::{Target, copy};
use crate::config;
use crate::sys::mounts::Mounts;
use crate::sys::write::{create_dirs, sync_parent};
use crate::sys::{Host, unless_missing};
use anyhow::{Context, Result};
use fs_err as fs;
use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What is at one of a volume's paths.
#[derive(Clone, Debug)]
pub enum Occupant {
    TheVolume {
        filesystem: String,
        has_unfinished_copy: bool,
    },
    /// Something else is mounted at the path or below it.
    OtherMount {
        source: PathBuf,
        target: PathBuf,
    },
    /// A symlink leads to a place that the config could not have named, for this reason.
    SystemDirectory(&'static str),
    /// The running binary is in there.
    OwnProgram,
    NotADirectory,
    /// A plain directory, or nothing at all.
    Directory(Contents),
}

/// What a directory holds.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// The first entry that is neither a directory nor an empty file.
    pub first_data: Option<PathBuf>,
    /// How many there are, with the directory itself.
    pub files: u64,
    pub bytes: u64,
    /// The entries at its top.
    pub names: Vec<String>,
    /// The processes that have any of it open. They would go on writing to the originals.
    pub open_by: Option<String>,
}

/// How much of a directory to walk.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    UntilData,
    Whole,
}

impl Occupant {
    /// `device` is the number of the volume that belongs there.
    pub fn of(host: &Host, mounts: &Mounts, target: &Target, device: &str, depth: Depth) -> Result<Self> {
        let path = &target.path;
        if let Some(mount) = target.visible_mount(mounts, device) {
            let filesystem = mount.filesystem.clone();
            return Ok(Self::TheVolume { filesystem, has_unfinished_copy: copy::is_unfinished(host, path) });
        }
        if let Some(occupant) = Self::unfit(host, mounts, path)? {
            return Ok(occupant);
        }

        let Walk { mut contents, inodes } = walk(host, path, depth)?;
        contents.names = host.list(path)?;
        if !inodes.is_empty() {
            contents.open_by = openers::find(host, Sought::Files(&inodes));
        }
        Ok(Self::Directory(contents))
    }

    /// What makes a path unfit to mount on, whatever the config says.
    fn unfit(host: &Host, mounts: &Mounts, path: &Path) -> Result<Option<Self>> {
        if let Err(why) = config::mount_point(&path.to_string_lossy()) {
            return Ok(Some(Self::SystemDirectory(why)));
        }
        if let Some(mount) = mounts.at_or_below(path) {
            return Ok(Some(Self::OtherMount { source: mount.source.clone(), target: mount.target.clone() }));
        }
        if std::env::current_exe().is_ok_and(|program| program.starts_with(host.path(path))) {
            return Ok(Some(Self::OwnProgram));
        }

        match unless_missing(fs::symlink_metadata(host.path(path)))? {
            Some(entry) if !entry.is_dir() => Ok(Some(Self::NotADirectory)),
            _ => Ok(None),
        }
    }

    pub fn holds_data(&self) -> bool {
        matches!(self, Self::Directory(Contents { first_data: Some(_), .. }))
    }
}

/// Whether a path is a plain directory with no data in it, or is not there at all.
pub fn is_bare(host: &Host, mounts: &Mounts, path: &Path) -> bool {
    matches!(Occupant::unfit(host, mounts, path), Ok(None)) && matches!(first_data(host, path), Ok(None))
}

/// Whether a process has anything inside a directory open.
pub fn has_open_entries(host: &Host, path: &Path) -> Result<bool> {
    let Walk { inodes, .. } = walk(host, path, Depth::Whole)?;

    Ok(inodes.len() > 1 && openers::find(host, Sought::Files(&inodes)).is_some())
}

/// The first entry below `path` that is neither a directory nor an empty file.
pub fn first_data(host: &Host, path: &Path) -> Result<Option<PathBuf>> {
    Ok(walk(host, path, Depth::UntilData)?.contents.first_data)
}

#[derive(Default)]
struct Walk {
    contents: Contents,
    /// The device and the inode of each entry.
    inodes: HashSet<(u64, u64)>,
}

impl Walk {
    /// Counts an entry once, however many names it has.
    fn count(&mut self, entry: &Metadata) {
        if self.inodes.insert((entry.dev(), entry.ino())) {
            self.contents.files += 1;
            self.contents.bytes += entry.blocks() * 512;
        }
    }
}

/// A running service may remove files meanwhile. Those are passed over, and it is found out by what it has open.
fn walk(host: &Host, path: &Path, depth: Depth) -> Result<Walk> {
    let top = host.path(path);
    let mut walk = Walk::default();
    let Some(metadata) = unless_missing(fs::symlink_metadata(&top))? else { return Ok(walk) };

    walk.count(&metadata);
    if !metadata.is_dir() {
        walk.contents.first_data = is_data(&metadata).then(PathBuf::new);
        return Ok(walk);
    }

    let mut dirs = vec![top.clone()];
    while let Some(dir) = dirs.pop() {
        for entry in unless_missing(fs::read_dir(&dir))?.into_iter().flatten() {
            let entry = entry?;
            let Some(metadata) = unless_missing(entry.metadata())? else { continue };
            walk.count(&metadata);

            if metadata.is_dir() {
                dirs.push(entry.path());
            } else if walk.contents.first_data.is_none() && is_data(&metadata) {
                walk.contents.first_data = Some(entry.path().strip_prefix(&top)?.to_owned());
                if depth == Depth::UntilData {
                    return Ok(walk);
                }
            }
        }
    }
    Ok(walk)
}

/// For an entry that is no directory: whether it is anything but an empty file.
fn is_data(entry: &Metadata) -> bool {
    !entry.is_file() || entry.len() > 0
}

/// Where the content of `path` goes, the first time and after.
pub fn aside(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(if number == 1 { "before-novanode".into() } else { format!("before-novanode-{number}") })
}

/// Leaves an empty directory at `path`, and returns where its content went, if it had any.
pub fn vacate(host: &Host, path: &Path) -> Result<Option<PathBuf>> {
    let dir = host.path(path);
    create_dirs(&dir)?;
    if fs::read_dir(&dir)?.next().is_none() {
        return Ok(None);
    }

    let original = fs::metadata(&dir)?;
    let aside = (1..1000)
        .map(|number| aside(path, number))
        .find(|aside| host.entry(aside).symlink_metadata().is_err())
        .context("too many earlier copies are beside it")?;
    fs::rename(&dir, host.entry(&aside))?;

    fs::create_dir(&dir)?;
    fs::os::unix::fs::chown(&dir, Some(original.uid()), Some(original.gid()))?;
    fs::set_permissions(&dir, original.permissions())?;
    sync_parent(&dir)?;
    Ok(Some(aside))
}
