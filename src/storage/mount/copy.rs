//! Copies existing data onto a new filesystem, so that an interrupted copy can never pass for a whole one.
//!
//! The copy grows in `.novanode-unfinished/copying`, is renamed `copied` once it is all on disk, and is then moved
//! into place. No filesystem that has `.novanode-unfinished` is put to use.

use super::Target;
use crate::duration::Wait;
use crate::progress::Progress;
use crate::reason::blocked;
use crate::sys::machine::Tool;
use crate::sys::{FILE_LIMIT, Host, read_file, unless_missing};
use crate::text::{joined, size};
use anyhow::Result;
use fs_err as fs;
use nix::sys::statvfs::statvfs;
use std::path::{Path, PathBuf};

pub const UNFINISHED: &str = ".novanode-unfinished";
pub const COPIER: &str = "cp";

/// Whether the filesystem that shows at `root` holds a copy that was never put to use.
pub fn is_unfinished(host: &Host, root: &Path) -> bool {
    host.exists(root.join(UNFINISHED))
}

/// Copies `sources` onto the filesystem at `root`, or finishes a copy that was interrupted. Returns whether it now holds
/// a copy of these very files. `check_sources` may refuse the copy when it is whole, before it counts.
/// `total_bytes` is only for showing progress.
pub fn copy_once(
    host: &Host,
    root: &Path,
    sources: &[Target],
    total_bytes: u64,
    check_sources: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    let copy = CopyDirs::new(host, root, sources);
    // What a repair has put in lost+found is no sign of use, and must not stand in for the copy.
    let is_sign_of_use = |entry: fs::DirEntry| entry.file_name() != UNFINISHED && entry.file_name() != "lost+found";
    let has_other_files = fs::read_dir(&copy.root)?.flatten().any(is_sign_of_use);

    if copy.copying.exists() && (has_other_files || !copy.is_of_these_sources()?) {
        blocked!(
            UnfinishedCopy,
            "it holds an interrupted copy, and the files that were being copied are not here, or it has been used since\n\
             finish it on the server that began it, with the same config, or use a new volume"
        );
    }

    if !copy.copied.exists() && !has_other_files && !sources.is_empty() {
        copy.begin()?;
        copy.showing_progress(sources, total_bytes, || {
            copy.copy_from(sources)?;
            check_sources()?;
            copy.mark_as_whole()
        })?;
    }
    if !copy.copied.exists() {
        return Ok(false);
    }

    // A whole copy is put in place wherever it was made, but one made elsewhere is not of these files.
    let is_ours = copy.is_of_these_sources()?;
    copy.put_in_place()?;
    Ok(is_ours)
}

/// Lets the filesystem be used. That is not before the originals are out of the way, or they could be taken for newer.
pub fn conclude(host: &Host, root: &Path) -> Result<()> {
    let root = host.path(root);

    unless_missing(fs::remove_dir_all(root.join(UNFINISHED)))?;
    sync(&root)
}

/// The places that a copy passes through on the volume.
struct CopyDirs<'a> {
    host: &'a Host,
    root: PathBuf,
    copying: PathBuf,
    copied: PathBuf,
    origin_file: PathBuf,
    /// The machine and the directories, so that nothing else is ever taken for the rest of this copy.
    origin: String,
}

impl<'a> CopyDirs<'a> {
    fn new(host: &'a Host, root: &Path, sources: &[Target]) -> Self {
        let root = host.path(root);
        let work = root.join(UNFINISHED);

        let mut origin = format!("version 1\n{}\n", host.attribute("/etc/machine-id").unwrap_or_default());
        for source in sources {
            origin += &format!("{}\n", source.path.display());
        }
        Self {
            host,
            root,
            copying: work.join("copying"),
            copied: work.join("copied"),
            origin_file: work.join("origin"),
            origin,
        }
    }

    fn is_of_these_sources(&self) -> Result<bool> {
        Ok(read_file(&self.origin_file, FILE_LIMIT)? == self.origin.as_bytes())
    }

    /// Clears away what an interrupted copy left, and notes where this one comes from.
    fn begin(&self) -> Result<()> {
        unless_missing(fs::remove_dir_all(&self.copying))?;
        fs::create_dir_all(self.root.join(UNFINISHED))?;
        fs::write(&self.origin_file, &self.origin)?;
        sync(&self.root)?;

        Ok(fs::create_dir(&self.copying)?)
    }

    /// Runs `work`, and goes by how much room it takes up on the volume.
    fn showing_progress(&self, sources: &[Target], total_bytes: u64, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let root = &self.root;
        let free_bytes = || statvfs(root).map_or(0, |filesystem| filesystem.blocks_free() * filesystem.fragment_size());
        let free_at_first = free_bytes();
        let how_far = move || {
            let copied = free_at_first.saturating_sub(free_bytes()).min(total_bytes);
            format!("{} of {}", size(copied), size(total_bytes))
        };

        let paths = joined(sources.iter().map(|source| source.path.display()), ", ");
        Progress::start(format!("copying {paths}"), Wait::FOREVER).during(how_far, work)
    }

    fn copy_from(&self, sources: &[Target]) -> Result<()> {
        for source in sources {
            log::info!("copying {} to its volume", source.path.display());
            self.copy_tree(&self.host.path(&source.path), &source.below(&self.copying))?;
        }
        Ok(())
    }

    fn mark_as_whole(&self) -> Result<()> {
        sync(&self.root)?;
        fs::rename(&self.copying, &self.copied)?;
        sync(&self.root)
    }

    fn put_in_place(&self) -> Result<()> {
        for entry in fs::read_dir(&self.copied)?.collect::<Result<Vec<_>, _>>()? {
            let place = self.root.join(entry.file_name());
            if place.symlink_metadata().is_ok() {
                blocked!(
                    UnfinishedCopy,
                    "it has been used since its copy was interrupted; the copy is in {UNFINISHED}/copied on it"
                );
            }
            fs::rename(entry.path(), place)?;
        }

        // It is empty by now, so this carries over only the directory's own mode, owner and attributes.
        self.copy_tree(&self.copied, &self.root)?;
        sync(&self.root)
    }

    fn copy_tree(&self, from: &Path, to: &Path) -> Result<()> {
        // Named again, xattr becomes something that cp must preserve and not only try to.
        let options = ["--archive", "--preserve=xattr", "--no-target-directory", "--"];

        Tool::new(COPIER).args(options).arg(from).arg(to).run(self.host.machine()?)?;
        Ok(())
    }
}

fn sync(root: &Path) -> Result<()> {
    Ok(nix::unistd::syncfs(fs::File::open(root)?)?)
}
