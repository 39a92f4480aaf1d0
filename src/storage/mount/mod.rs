//! A volume's paths: what is in them, copying that, mounting over it, and protecting them while the volume is away.

pub mod copy;
mod declared_paths;
pub mod fstab;
pub mod mount_point;
mod openers;
pub mod parent;
pub mod prepare;
pub mod protect;
pub mod provider;
mod target;
pub mod unmount;

pub use declared_paths::DeclaredPaths;
pub use target::Target;

use super::block::device::Device;
use crate::config::{Filesystem, Volume};
use crate::state::catalog::{STAGING_DIR, UNCOVERED_DIR};
use crate::sys::Host;
use crate::sys::machine::Unmount;
use crate::sys::mounts::Mounts;
use crate::sys::write::create_dirs;
use crate::text::sha256;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

/// Where a volume's filesystem is looked at before anything else sees it, and where it stays if it has only binds.
pub fn staging_dir(host: &Host, name: &str) -> PathBuf {
    host.resolve(STAGING_DIR).join(name)
}

/// A volume's mount options one by one. An entry of `options` may hold several.
pub fn option_words(volume: &Volume) -> impl Iterator<Item = &str> {
    volume.options.iter().flat_map(|option| option.split(','))
}

/// The options that a filesystem is mounted with.
pub fn options(filesystem: Option<Filesystem>, configured: &[String]) -> String {
    let mut options = vec!["defaults"];
    // A clone has its source's UUID, and XFS would otherwise refuse to mount the two at once.
    if filesystem == Some(Filesystem::Xfs) {
        options.push("nouuid");
    }

    options.extend(configured.iter().map(String::as_str));
    options.join(",")
}

/// A unit with `ProtectHome=` or the like would mount for itself alone, and report success.
pub fn require_shared_namespace(host: &Host) -> Result<()> {
    if !host.machine()?.shares_mounts_with_init() {
        bail!(
            "this process has a mount namespace of its own, so no service would see its mounts\n\
             run it outside the sandbox, or with `nsenter --target 1 --mount`"
        );
    }
    Ok(())
}

/// Mounts a device so that no bind made from it shares later mounts with it.
pub fn mount_privately(
    host: &Host,
    device: &Device,
    filesystem: Filesystem,
    configured: &[String],
    target: &Path,
) -> Result<()> {
    let machine = host.machine()?;
    create_dirs(&host.path(target))?;
    machine.mount(&device.node(), &filesystem.to_string(), &options(Some(filesystem), configured), target)?;

    // mount(8) goes by the name, which may have passed to another disk.
    if !Mounts::read(host)?.shows(target, &device.number) {
        machine.unmount(target, Unmount::WhenIdle)?;
        bail!("{} changed while it was being mounted", device.node().display());
    }
    machine.make_private(target)
}

/// Shows `look` the directory that the mount at `target` covers, through a bind of its parent alone.
pub fn look_under<T>(host: &Host, target: &Path, look: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let machine = host.machine()?;
    let (parent, name) = target.parent().zip(target.file_name()).context("nothing is under /")?;
    // Each path has a place of its own, so that no lock is needed while someone else's disk is read.
    let window = PathBuf::from(format!("{UNCOVERED_DIR}-{:.16}", sha256(&target.to_string_lossy())));

    // A run that was killed may have left it.
    let _ = machine.unmount(&window, Unmount::Lazily);
    create_dirs(&host.path(&window))?;
    machine.bind(parent, &window)?;

    let seen = look(&window.join(name));
    machine.unmount(&window, Unmount::Lazily)?;
    fs_err::remove_dir(host.path(&window))?;
    seen
}
