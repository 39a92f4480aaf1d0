//! The machine, or the scratch root that stands in for it.

pub mod command;
pub mod file_set;
pub mod firmware;
pub mod mounts;
pub mod owner;
mod read;
pub mod systemd;
pub mod write;

pub use read::{open_without_waiting, read_at_most, read_file, unless_missing};

use crate::exit::{Exit, stop};
use anyhow::Result;
use fs_err as fs;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// For files that people write or that hold our state. Real ones are a few KiB.
pub const FILE_LIMIT: u64 = 1 << 20;
/// The kernel's own limit.
const MOST_SYMLINKS: u32 = 40;

/// Methods take system paths such as `/etc/fstab`, whether or not there is a `--root`.
#[derive(Clone, Debug)]
pub struct Host {
    root: Option<PathBuf>,
    /// Stands in for /run.
    run: Option<PathBuf>,
}

impl Host {
    pub fn new(root: Option<&Path>) -> Result<Self> {
        let root = root
            .map(fs::canonicalize)
            .transpose()
            .map_err(|error| Exit::BadInput.because(format!("--root: {error}")))?;
        if let Some(root) = root.as_ref().filter(|root| !root.is_dir()) {
            stop!(BadInput, "--root: {} is not a directory", root.display());
        }
        Ok(Self { root, run: None })
    }

    /// A chroot from within, as a scratch root. Its /run may be that of the machine that builds the image.
    pub fn image(run: PathBuf) -> Self {
        Self { root: Some("/".into()), run: Some(run) }
    }

    pub fn is_chroot(&self) -> bool {
        static IS_CHROOT: LazyLock<bool> = LazyLock::new(mounts::root_is_not_inits);
        self.is_live() && *IS_CHROOT
    }

    /// False under `--root`, where nothing is mounted and systemd, udev and default addresses are left alone.
    pub fn is_live(&self) -> bool {
        self.root.is_none()
    }

    /// What to open for a system path. Symlinks cannot lead out of the root.
    pub fn path(&self, system_path: impl AsRef<Path>) -> PathBuf {
        match self.root {
            None => system_path.as_ref().to_owned(),
            Some(_) => self.prefixed(&self.resolve(system_path)),
        }
    }

    /// Like `path`, but a symlink in the last component is not followed.
    pub fn entry(&self, system_path: impl AsRef<Path>) -> PathBuf {
        let path = system_path.as_ref();
        path.parent().zip(path.file_name()).map_or_else(|| self.path(path), |(dir, name)| self.path(dir).join(name))
    }

    /// The system path with no symlink or `..` left in it. It need not exist.
    pub fn resolve(&self, system_path: impl AsRef<Path>) -> PathBuf {
        let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut pending = reversed(system_path.as_ref());
        let mut resolved = PathBuf::from("/");
        let mut followed = 0;
        while let Some(part) = pending.pop() {
            if part == ".." {
                resolved.pop();
            } else if part != "." {
                resolved.push(part);
                if resolved.as_os_str().len() < nix::libc::PATH_MAX as usize
                    && let Ok(target) = std::fs::read_link(self.prefixed(&resolved))
                {
                    followed += 1;
                    resolved.pop();
                    // A loop ends in a name that cannot be opened, and not in a link that the kernel would follow.
                    pending.extend(if followed > MOST_SYMLINKS {
                        vec!["symlink loop\0".into()]
                    } else {
                        reversed(&target)
                    });
                }
            }
        }
        resolved
    }

    fn prefixed(&self, path: &Path) -> PathBuf {
        if let Some((run, rest)) = self.run.as_ref().and_then(|run| Some((run, path.strip_prefix("/run").ok()?))) {
            return run.join(rest);
        }
        self.root.as_ref().map_or_else(|| path.to_owned(), |root| root.join(path.strip_prefix("/").unwrap_or(path)))
    }

    pub fn exists(&self, system_path: impl AsRef<Path>) -> bool {
        self.path(system_path).exists()
    }

    /// None if there is no such file.
    pub fn read(&self, system_path: impl AsRef<Path>) -> io::Result<Option<Vec<u8>>> {
        unless_missing(read_file(&self.path(system_path), FILE_LIMIT))
    }

    pub fn read_text(&self, system_path: impl AsRef<Path>) -> io::Result<Option<String>> {
        Ok(self.read(system_path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Whether it is a file with this first line, as those are that we wrote.
    pub fn starts_with(&self, system_path: impl AsRef<Path>, banner: &str) -> bool {
        self.read(system_path).is_ok_and(|bytes| bytes.is_some_and(|bytes| bytes.starts_with(banner.as_bytes())))
    }

    /// A sysfs value without its padding. None if it cannot be read.
    pub fn attribute(&self, system_path: impl AsRef<Path>) -> Option<String> {
        Some(self.read_text(system_path).ok()??.trim_matches([' ', '\n', '\0']).to_owned())
    }

    /// The names in a directory, in order. Empty if there is no such directory.
    pub fn list(&self, system_path: impl AsRef<Path>) -> io::Result<Vec<String>> {
        let entries = unless_missing(fs::read_dir(self.path(system_path)))?.into_iter().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<io::Result<_>>()?;
        names.sort();
        Ok(names)
    }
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
