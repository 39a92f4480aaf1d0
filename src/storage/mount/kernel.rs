//! Mounts and unmounts.

use crate::config::Filesystem;
use crate::duration::Wait;
use crate::storage::block::device::Device;
use crate::sys::Host;
use crate::sys::command;
use crate::sys::systemd::Systemd;
use crate::sys::write::create_dirs;
use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags};
use std::path::Path;
use std::time::Duration;

/// A unit with `ProtectHome=` or the like would mount for itself alone, and report success.
pub fn require_host_namespace() -> Result<()> {
    if let (Ok(ours), Ok(inits)) = (std::fs::read_link("/proc/self/ns/mnt"), std::fs::read_link("/proc/1/ns/mnt"))
        && ours != inits
    {
        bail!(
            "this process has a mount namespace of its own, so no service would see its mounts\nrun it outside the sandbox, or with `nsenter --target 1 --mount`"
        );
    }
    Ok(())
}

pub fn options(filesystem: Option<Filesystem>, configured: &[String]) -> String {
    // A clone has its source's UUID, and XFS would otherwise refuse to mount the two at once.
    let own = ["defaults"].into_iter().chain((filesystem == Some(Filesystem::Xfs)).then_some("nouuid"));
    crate::text::joined(own.chain(configured.iter().map(String::as_str)), ",")
}

/// Privately, so that no bind made from it shares later mounts with it.
pub fn mount(device: &Device, filesystem: Filesystem, options: &[String], target: &Path) -> Result<()> {
    let options = self::options(Some(filesystem), options);
    create_dirs(target)?;
    command::run(
        command::new("mount")?.args(["-t", &filesystem.to_string(), "-o", &options]).arg(device.node()).arg(target),
    )?;
    if !device.is_mounted_at(target) {
        unmount(target)?;
        bail!("{} changed while it was being mounted", device.node().display());
    }
    set_propagation(target, MsFlags::MS_PRIVATE)
}

/// Shared, as the kubelet needs, but in a group of its own.
pub fn bind(source: &Path, target: &Path) -> Result<()> {
    nix::mount::mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .with_context(|| format!("cannot mount on {}", target.display()))?;
    set_propagation(target, MsFlags::MS_PRIVATE)?;
    set_propagation(target, MsFlags::MS_SHARED)
}

/// Shows `look` the directory that the mount at `target` covers, through a bind of its parent alone.
/// Callers hold the lock on our files.
pub fn under_mount<T>(target: &Path, look: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let window = Path::new("/run/novanode/uncovered");
    let (parent, name) = target.parent().zip(target.file_name()).context("nothing is under /")?;
    // A run that was killed may have left it.
    let _ = detach(window);
    create_dirs(window)?;
    bind(parent, window)?;
    let seen = look(&window.join(name));
    detach(window)?;
    fs_err::remove_dir(window)?;
    seen
}

pub fn set_propagation(target: &Path, kind: MsFlags) -> Result<()> {
    nix::mount::mount(None::<&str>, target, None::<&str>, kind, None::<&str>)
        .with_context(|| format!("cannot set the propagation of {}", target.display()))
}

pub fn mount_by_fstab(host: &Host, target: &Path) -> Result<()> {
    match Systemd::of(host).map(|systemd| systemd.mount(target)) {
        Some(Ok(())) => Ok(()),
        // systemd knows of a new line only after a reload.
        _ => command::run(command::new("mount")?.arg("--target").arg(target)).map(drop),
    }
}

/// Anything that looks at a new mount keeps it busy for a moment.
pub fn unmount(target: &Path) -> Result<()> {
    let deadline = Wait::seconds(5).start();
    loop {
        match nix::mount::umount2(target, MntFlags::UMOUNT_NOFOLLOW) {
            Err(Errno::EBUSY) if !deadline.has_passed() => std::thread::sleep(Duration::from_millis(20)),
            result => return result.with_context(|| format!("cannot unmount {}", target.display())),
        }
    }
}

/// With whatever is mounted below it, and however busy it is.
pub fn detach(target: &Path) -> Result<()> {
    nix::mount::umount2(target, MntFlags::UMOUNT_NOFOLLOW | MntFlags::MNT_DETACH)
        .with_context(|| format!("cannot unmount {}", target.display()))
}
