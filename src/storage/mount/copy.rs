//! Copies existing data onto a new filesystem, so that an interrupted copy can never pass for a whole one.
//!
//! The copy grows in `.novanode-unfinished/copying`, is renamed `copied` once it is all on disk, and is then moved
//! into place. No filesystem that has `.novanode-unfinished` is put to use.

use crate::exit::stop;
use crate::storage::Target;
use crate::storage::mount::mount_point::Survey;
use crate::sys::FILE_LIMIT;
use crate::sys::Host;
use crate::sys::command;
use crate::sys::mounts::Mounts;
use crate::sys::read_file;
use crate::sys::unless_missing;
use anyhow::Result;
use fs_err as fs;
use std::path::Path;

pub const UNFINISHED: &str = ".novanode-unfinished";

/// Whether the filesystem at `root` now holds a copy that this run made or finished.
pub fn copy_once(host: &Host, root: &Path, sources: &[&Target]) -> Result<bool> {
    let work = root.join(UNFINISHED);
    let (copying, copied, origin) = (work.join("copying"), work.join("copied"), work.join("origin"));
    let has_other_files = fs::read_dir(root)?.flatten().any(|entry| entry.file_name() != UNFINISHED);
    if copying.exists() && (has_other_files || read_file(&origin, FILE_LIMIT)? != describe(host, sources).as_bytes()) {
        stop!(
            Refused,
            "it holds an interrupted copy, and the files that were being copied are not here, or it has been used since\n\
             finish it on the server that began it, with the same config, or use a new volume"
        );
    }
    if !copied.exists() && !has_other_files && !sources.is_empty() {
        unless_missing(fs::remove_dir_all(&copying))?;
        fs::create_dir_all(&work)?;
        fs::write(&origin, describe(host, sources))?;
        sync(root)?;
        fs::create_dir(&copying)?;
        for source in sources {
            log::info!("copying {} to its volume", source.path.display());
            copy_tree(&source.path, &source.below(&copying))?;
        }
        let mounts = Mounts::read(host)?;
        sources.iter().try_for_each(|source| {
            Survey::take(host, &source.path, &mounts, true)?.refuse_if_open(host, &source.path)
        })?;
        sync(root)?;
        fs::rename(&copying, &copied)?;
        sync(root)?;
    }
    // A whole copy is put in place wherever it was made, but one made elsewhere is not of these files.
    let is_ours = copied.exists() && read_file(&origin, FILE_LIMIT)? == describe(host, sources).as_bytes();
    if copied.exists() {
        for entry in fs::read_dir(&copied)?.collect::<Result<Vec<_>, _>>()? {
            if root.join(entry.file_name()).symlink_metadata().is_ok() {
                stop!(
                    Refused,
                    "it has been used since its copy was interrupted; the copy is in {UNFINISHED}/copied on it"
                );
            }
            fs::rename(entry.path(), root.join(entry.file_name()))?;
        }
        // Empty by now, so this carries over only the directory's own mode, owner and attributes.
        copy_tree(&copied, root)?;
        sync(root)?;
    }
    Ok(is_ours)
}

/// Lets the filesystem be used. Not before the originals are out of the way, or they could be taken for newer.
pub fn conclude(root: &Path) -> Result<()> {
    unless_missing(fs::remove_dir_all(root.join(UNFINISHED)))?;
    sync(root)
}

/// The machine and the directories, so that nothing else is ever taken for the rest of this copy.
fn describe(host: &Host, sources: &[&Target]) -> String {
    let paths: String = sources.iter().map(|source| format!("{}\n", source.path.display())).collect();
    format!("version 1\n{}\n{paths}", host.attribute("/etc/machine-id").unwrap_or_default())
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    // Named again, xattr becomes something that cp must preserve and not only try to.
    command::run(
        command::new("cp")?.args(["--archive", "--preserve=xattr", "--no-target-directory", "--"]).arg(from).arg(to),
    )
    .map(drop)
}

fn sync(root: &Path) -> Result<()> {
    Ok(nix::unistd::syncfs(fs::File::open(root)?)?)
}
