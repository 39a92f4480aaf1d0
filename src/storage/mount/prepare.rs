//! Gives a filesystem the directories, modes and labels that its mounts need. All of it is safe to repeat.

use super::{Target, option_words};
use crate::config::{Mode, Volume};
use crate::reason::blocked;
use crate::sys::machine::{Machine, Tool};
use crate::sys::owner::{Owner, OwnerIds};
use crate::sys::write::sync_parent;
use crate::sys::{Host, selinux, unless_missing};
use anyhow::Result;
use fs_err as fs;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

pub const RELABELLER: &str = "restorecon";

/// kubeadm refuses an etcd directory that is not empty. e2fsck makes `lost+found` again if it ever needs it.
pub fn remove_lost_and_found(host: &Host, root: &Path) {
    let _ = fs::remove_dir(host.entry(root.join("lost+found")));
}

/// Gives a filesystem that nothing has used yet the modes and owners that the config asks for.
pub fn set_modes(host: &Host, root: &Path, volume: &Volume) -> Result<()> {
    set_access(host, &host.path(root), volume.mode, volume.owner.as_ref(), volume.mount.as_deref())?;

    for target in Target::all(host, volume) {
        let dir = host.entry(target.below(root));
        if !target.is_the_root() && dir.is_dir() {
            set_access(host, &dir, target.mode, target.owner.as_ref(), None)?;
        }
    }
    Ok(())
}

/// Makes the directory that a target shows, unless it is there.
pub fn subdirectory(host: &Host, root: &Path, target: &Target) -> Result<()> {
    let Some(name) = &target.subdirectory else { return Ok(()) };
    let root = host.path(root);
    let dir = root.join(name);

    match unless_missing(fs::symlink_metadata(&dir))? {
        Some(entry) if entry.is_dir() => return Ok(()),
        // A symlink would be followed on this node, and not on the volume.
        Some(_) => blocked!(NotADirectory, "{name} on the volume is not a directory"),
        None => {}
    }

    // Under another name first, so that it never exists with the wrong mode.
    let new = root.join(".novanode-new");
    unless_missing(fs::remove_dir(&new))?;
    fs::create_dir(&new)?;
    fs::set_permissions(&new, Permissions::from_mode(0o755))?;
    set_access(host, &new, target.mode, target.owner.as_ref(), Some(&target.path))?;

    fs::rename(&new, &dir)?;
    Ok(sync_parent(&dir)?)
}

/// Sets a directory's owner and mode. What the config leaves open is taken from the directory that it will cover,
/// which a package may have set up.
fn set_access(
    host: &Host,
    dir: &Path,
    mode: Option<Mode>,
    owner: Option<&Owner>,
    covered: Option<&Path>,
) -> Result<()> {
    let covered = covered.and_then(|path| host.path(path).metadata().ok());

    let ids = match owner {
        Some(owner) => Some(owner.resolve(host)?),
        None => covered.as_ref().map(OwnerIds::of),
    };
    if let Some(ids) = ids {
        fs::os::unix::fs::chown(dir, Some(ids.user), Some(ids.group))?;
    }

    let bits = match mode {
        Some(Mode(bits)) => Some(bits),
        None => covered.map(|covered| covered.mode()),
    };
    if let Some(bits) = bits {
        fs::set_permissions(dir, Permissions::from_mode(bits & 0o7777))?;
    }
    Ok(())
}

/// Whether the volume's files need SELinux labels.
pub fn wants_labels(host: &Host, volume: &Volume) -> bool {
    // With this option the mount has one label throughout, and files cannot be given others.
    let has_fixed_label = option_words(volume).any(|word| word.starts_with("context="));

    selinux::is_on(host) && !has_fixed_label
}

/// Relabels a tree only where its top label is wrong, so that a volume in use is not walked at every boot.
pub fn restore_labels(machine: &dyn Machine, path: &Path) -> Result<()> {
    let would_change = Tool::new(RELABELLER).arg("-nv").arg(path).run(machine)?;

    if !would_change.trim().is_empty() {
        Tool::new(RELABELLER).arg("-R").arg(path).run(machine)?;
    }
    Ok(())
}
