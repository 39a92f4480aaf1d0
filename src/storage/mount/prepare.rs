//! Gives a filesystem the directories, modes and labels that its mounts need.

use crate::config::{Mode, Volume};
use crate::exit::stop;
use crate::storage::Target;
use crate::storage::mount::copy;
use crate::sys::Host;
use crate::sys::command;
use crate::sys::owner::{Ids, Owner};
use crate::sys::unless_missing;
use crate::sys::write::sync_parent;
use anyhow::Result;
use fs_err as fs;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

pub const RELABELLER: &str = "restorecon";

/// For a filesystem that nothing has used yet. Safe to repeat. Returns whether it copied.
pub fn new_filesystem(host: &Host, root: &Path, volume: &Volume, to_copy: &[&Target]) -> Result<bool> {
    // kubeadm refuses an etcd directory that is not empty. e2fsck makes it again if it ever needs it.
    let _ = fs::remove_dir(root.join("lost+found"));
    let copied = copy::copy_once(host, root, to_copy)?;
    set_access(host, root, volume.mode, volume.owner.as_ref(), volume.mount.as_deref())?;
    for target in
        Target::all(host, volume).iter().filter(|target| target.subdirectory.is_some() && target.below(root).is_dir())
    {
        set_access(host, &target.below(root), target.mode, target.owner, None)?;
    }

    Ok(copied)
}

pub fn subdirectory(host: &Host, root: &Path, target: &Target) -> Result<()> {
    let dir = target.below(root);
    match unless_missing(fs::symlink_metadata(&dir))? {
        Some(entry) if entry.is_dir() => Ok(()),
        // A symlink would be followed on this node, and not on the volume.
        Some(_) => stop!(Refused, "{} on the volume is not a directory", target.subdirectory.unwrap_or_default()),
        None => {
            // Under another name first, so that it never exists with the wrong mode.
            let new = root.join(".novanode-new");
            unless_missing(fs::remove_dir(&new))?;
            fs::create_dir(&new)?;
            fs::set_permissions(&new, Permissions::from_mode(0o755))?;
            set_access(host, &new, target.mode, target.owner, Some(&target.path))?;
            fs::rename(&new, &dir)?;
            Ok(sync_parent(&dir)?)
        }
    }
}

/// What the config leaves open is taken from the directory that it will cover, which a package may have set up.
fn set_access(
    host: &Host,
    dir: &Path,
    mode: Option<Mode>,
    owner: Option<&Owner>,
    covered: Option<&Path>,
) -> Result<()> {
    let covered = covered.and_then(|path| path.metadata().ok());
    if let Some(ids) = owner.map(|owner| owner.resolve(host)).transpose()?.or(covered.as_ref().map(Ids::of)) {
        fs::os::unix::fs::chown(dir, Some(ids.user), Some(ids.group))?;
    }
    if let Some(mode) = mode.map(|mode| mode.0).or(covered.map(|covered| covered.mode())) {
        fs::set_permissions(dir, Permissions::from_mode(mode & 0o7777))?;
    }
    Ok(())
}

/// With a `context=` option the mount has one label throughout, and files cannot be given others.
pub fn needs_labels(host: &Host, volume: &Volume) -> bool {
    // A kernel can have SELinux on a system that has no policy for it.
    host.exists("/sys/fs/selinux/enforce")
        && host.exists("/etc/selinux/config")
        && !crate::storage::option_words(volume).any(|word| word.starts_with("context="))
}

/// Only where the top label is wrong, so that a volume in use is not walked at every boot.
pub fn restore_labels(path: &Path) -> Result<()> {
    if !command::run(command::new(RELABELLER)?.arg("-nv").arg(path))?.trim().is_empty() {
        command::run(command::new(RELABELLER)?.arg("-R").arg(path))?;
    }
    Ok(())
}
