//! The node, or the scratch root that stands in for it.

use super::linux::Linux;
use super::machine::Machine;
use super::systemd::Systemd;
use super::{FILE_LIMIT, mounts, read_file, selinux, unless_missing};
use crate::exit::{Exit, stop};
use anyhow::{Context, Result};
use fs_err as fs;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// The kernel's own limit.
const MOST_SYMLINKS: u32 = 40;

/// Everything that novanode reads or changes goes through this. Its methods take system paths such as `/etc/fstab`,
/// whether or not there is a `--root`.
#[derive(Clone, Debug)]
pub struct Host {
    root: Option<PathBuf>,
    /// A directory that stands in for /run.
    run: Option<PathBuf>,
    /// None under `--root`, where nothing is mounted or started.
    machine: Option<Arc<dyn Machine>>,
    is_confined: bool,
}

impl Host {
    /// This node, or the scratch root that `--root` names.
    pub fn new(root: Option<&Path>) -> Result<Self> {
        let Some(root) = root else {
            return Ok(Self { root: None, run: None, machine: Some(Arc::new(Linux)), is_confined: false });
        };

        let root = fs::canonicalize(root).map_err(|error| Exit::BadInput.because(format!("--root: {error}")))?;
        if !root.is_dir() {
            stop!(BadInput, "--root: {} is not a directory", root.display());
        }
        Ok(Self { root: Some(root), run: None, machine: None, is_confined: false })
    }

    /// A chroot seen from within, as a scratch root. Its /run may be that of the machine that builds the image.
    pub fn image(run: PathBuf) -> Self {
        Self { root: Some("/".into()), run: Some(run), machine: None, is_confined: false }
    }

    /// A scratch root whose mounts, tools and services are simulated.
    #[cfg(test)]
    pub fn simulated(root: &Path, machine: Arc<dyn Machine>) -> Self {
        Self { root: Some(root.into()), run: None, machine: Some(machine), is_confined: false }
    }

    /// This node as a program that udev runs may see it.
    pub fn under_udev(&self) -> Self {
        Self { is_confined: selinux::is_on(self), ..self.clone() }
    }

    /// Whether SELinux may hold this process to what udev can read: sysfs, /etc and udev's own directories.
    pub fn is_confined(&self) -> bool {
        self.is_confined
    }

    pub fn is_chroot(&self) -> bool {
        self.is_live() && is_chroot()
    }

    /// Whether this is the real node. Only there are udev and the default addresses used.
    pub fn is_live(&self) -> bool {
        self.root.is_none()
    }

    /// Whether anything can be mounted or started here, which under `--root` it cannot.
    pub fn can_act(&self) -> bool {
        self.machine.is_some()
    }

    /// The means to mount and to run tools. Callers have checked `can_act`.
    pub fn machine(&self) -> Result<&dyn Machine> {
        self.machine.as_deref().context("nothing is mounted or run under --root")
    }

    /// None under `--root`, and in a chroot or container that systemd does not run.
    pub fn systemd(&self) -> Option<&dyn Systemd> {
        self.machine.as_ref()?.systemd()
    }

    /// The time since the kernel started, by the clock that systemd's timers use.
    pub fn uptime(&self) -> Duration {
        self.machine.as_deref().unwrap_or(&Linux).uptime()
    }

    pub fn sleep(&self, duration: Duration) {
        self.machine.as_deref().unwrap_or(&Linux).sleep(duration);
    }

    /// Whether work may be spread over threads.
    pub fn allows_threads(&self) -> bool {
        self.machine.as_deref().unwrap_or(&Linux).allows_threads()
    }

    /// What to open for a system path. Symlinks cannot lead out of the root.
    pub fn path(&self, system_path: impl AsRef<Path>) -> PathBuf {
        let path = system_path.as_ref();
        if self.root.is_none() {
            return path.to_owned();
        }

        let as_given = self.prefixed(path);
        if self.machine.is_none() && self.run.is_none() && is_direct(&as_given) {
            return as_given;
        }
        self.prefixed(&self.resolve(path))
    }

    /// Like `path`, but a symlink in the last component is not followed.
    pub fn entry(&self, system_path: impl AsRef<Path>) -> PathBuf {
        let path = system_path.as_ref();

        match (path.parent(), path.file_name()) {
            (Some(dir), Some(name)) => self.path(dir).join(name),
            _ => self.path(path),
        }
    }

    /// The system path with no symlink or `..` left in it. It need not exist.
    pub fn resolve(&self, system_path: impl AsRef<Path>) -> PathBuf {
        let mut pending = components_in_reverse(system_path.as_ref());
        let mut resolved = PathBuf::from("/");
        let mut followed = 0;

        while let Some(part) = pending.pop() {
            if part == "." {
                continue;
            }
            if part == ".." {
                resolved.pop();
                continue;
            }

            resolved.push(part);
            if resolved.as_os_str().len() >= nix::libc::PATH_MAX as usize {
                continue;
            }
            let Ok(target) = std::fs::read_link(self.prefixed(&resolved)) else { continue };

            resolved.pop();
            followed += 1;
            if followed > MOST_SYMLINKS {
                // A loop ends in a name that cannot be opened, and not in a link that the kernel would follow.
                pending.push("symlink loop\0".into());
            } else {
                pending.extend(components_in_reverse(&target));
            }
        }
        resolved
    }

    fn prefixed(&self, path: &Path) -> PathBuf {
        let Some(root) = &self.root else { return path.to_owned() };

        if let Some(machine) = &self.machine
            && let Some(backing) = machine.backing_path(path)
        {
            return backing;
        }
        if let Some(run) = &self.run
            && let Ok(rest) = path.strip_prefix("/run")
        {
            return run.join(rest);
        }
        root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn exists(&self, system_path: impl AsRef<Path>) -> bool {
        self.path(system_path).exists()
    }

    /// A file's bytes, or None if there is no such file.
    pub fn read(&self, system_path: impl AsRef<Path>) -> io::Result<Option<Vec<u8>>> {
        unless_missing(read_file(&self.path(system_path), FILE_LIMIT))
    }

    /// A file's text, or None if there is no such file.
    pub fn read_text(&self, system_path: impl AsRef<Path>) -> io::Result<Option<String>> {
        Ok(self.read(system_path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Whether it is a file with this first line, which is how novanode knows the files that it wrote.
    pub fn starts_with(&self, system_path: impl AsRef<Path>, banner: &str) -> bool {
        matches!(self.read(system_path), Ok(Some(bytes)) if bytes.starts_with(banner.as_bytes()))
    }

    /// A sysfs value without its padding. None if it cannot be read.
    pub fn attribute(&self, system_path: impl AsRef<Path>) -> Option<String> {
        Some(self.read_text(system_path).ok()??.trim_matches([' ', '\n', '\0']).to_owned())
    }

    /// The names in a directory, in order. Empty if there is no such directory.
    pub fn list(&self, system_path: impl AsRef<Path>) -> io::Result<Vec<String>> {
        let Some(entries) = unless_missing(fs::read_dir(self.path(system_path)))? else { return Ok(Vec::new()) };

        let mut names = Vec::new();
        for entry in entries {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.sort();
        Ok(names)
    }
}

/// Whether this process's root is another than init's. It cannot change, so it is looked up once.
pub(super) fn is_chroot() -> bool {
    static IS_CHROOT: LazyLock<bool> = LazyLock::new(mounts::root_is_not_inits);

    *IS_CHROOT
}

/// Whether a path is sure to have no symlink or `..` on it. The kernel says that quicker than a look at each part would.
fn is_direct(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.ends_with(b"/") || bytes.ends_with(b".") || bytes.windows(3).any(|part| part == b"../") {
        return false;
    }

    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    matches!(openat2(AT_FDCWD, path, how), Ok(_) | Err(Errno::ENOENT))
}

fn components_in_reverse(path: &Path) -> Vec<OsString> {
    path.iter().rev().map(OsString::from).collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::host_with;
    use std::os::unix::fs::symlink;

    #[test]
    fn nothing_leads_out_of_the_root() {
        let (dir, host) = host_with(&[("/etc/passwd", "inside")]);
        symlink("/etc", dir.path().join("absolute")).unwrap();
        symlink("../../../../etc", dir.path().join("relative")).unwrap();
        for path in ["/absolute/passwd", "/relative/passwd", "/../../../etc/passwd"] {
            assert_eq!(host.read_text(path).unwrap().unwrap(), "inside");
        }
        symlink("/loop", dir.path().join("loop")).unwrap();
        assert!(host.read("/loop/x").is_err());
    }
}
