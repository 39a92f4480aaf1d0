//! Atomic, durable writes that can also be only described.

use super::owner::Ids;
use super::{Host, read_file, unless_missing};
use crate::state::lock::{Lock, LockName};
use anyhow::{Context, Result, bail};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

/// Whether a command changes anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunMode {
    Act,
    /// It only says what it would change.
    DryRun,
}

impl RunMode {
    /// What the `--dry-run` flag asks for.
    pub fn of_flag(dry_run: bool) -> Self {
        if dry_run { Self::DryRun } else { Self::Act }
    }

    pub fn is_dry_run(self) -> bool {
        self == Self::DryRun
    }
}

pub struct Content<'a> {
    pub text: &'a str,
    pub mode: u32,
    /// None leaves it to whoever runs us.
    pub owner: Option<Ids>,
    /// Makes the text fit to show in a difference.
    pub mask: fn(&str) -> String,
}

impl<'a> From<&'a str> for Content<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, mode: 0o644, owner: None, mask: str::to_owned }
    }
}

#[derive(Debug, serde::Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub removed: bool,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Touches a file only where it differs, and keeps the list. Callers hold a lock.
pub struct Writer<'a> {
    pub host: &'a Host,
    pub mode: RunMode,
    pub changes: Vec<Change>,
}

impl<'a> Writer<'a> {
    pub fn new(host: &'a Host, mode: RunMode) -> Self {
        Self { host, mode, changes: Vec::new() }
    }

    /// With the lock that every change to our files is made under. A dry run takes none, as that would make a file.
    pub fn locked(host: &'a Host, dry_run: bool) -> Result<(Option<Lock>, Self)> {
        Ok((
            (!dry_run).then(|| Lock::exclusive(host, LockName::Files)).transpose()?,
            Self::new(host, RunMode::of_flag(dry_run)),
        ))
    }

    /// Whether the file differed.
    pub fn write<'c>(&mut self, system_path: impl AsRef<Path>, content: impl Into<Content<'c>>) -> Result<bool> {
        let (system_path, content) = (system_path.as_ref(), content.into());
        let path = self.host.entry(system_path);
        if content.text.len() as u64 > super::FILE_LIMIT {
            bail!(
                "{} would be larger than {}, and could not be read again",
                system_path.display(),
                crate::text::size(super::FILE_LIMIT)
            );
        }
        let old = existing(&path)?;
        let mut access = String::new();
        if let Some((text, metadata)) = &old {
            if metadata.mode() & 0o7777 != content.mode {
                access += &format!("mode {:04o} -> {:04o}\n", metadata.mode() & 0o7777, content.mode);
            }
            if let Some(owner) = content.owner.filter(|owner| *owner != Ids::of(metadata)) {
                access += &format!("owner {} -> {owner}\n", Ids::of(metadata));
            }
            if access.is_empty() && text == content.text {
                return Ok(false);
            }
        }
        let diff = if self.mode.is_dry_run() {
            let old = old.map(|(text, _)| (content.mask)(&text)).unwrap_or_default();
            Some(access + &difference(system_path, &old, &(content.mask)(content.text)))
        } else {
            replace(&path, content.text.as_bytes(), content.mode, content.owner)
                .with_context(|| format!("cannot write {}", system_path.display()))?;
            None
        };
        self.changes.push(Change { path: system_path.to_owned(), removed: false, diff });
        Ok(true)
    }

    /// Whether the file was there.
    pub fn remove(&mut self, system_path: impl AsRef<Path>) -> Result<bool> {
        let system_path = system_path.as_ref();
        let path = self.host.entry(system_path);
        let Some((old, _)) = existing(&path)? else { return Ok(false) };
        if !self.mode.is_dry_run() {
            fs::remove_file(&path)?;
            sync_parent(&path)?;
        }
        let diff = self.mode.is_dry_run().then(|| difference(system_path, &old, ""));
        self.changes.push(Change { path: system_path.to_owned(), removed: true, diff });
        Ok(true)
    }

    /// For a drop-in: its directory goes too, unless someone else has a file there.
    pub fn remove_with_its_dir(&mut self, system_path: impl AsRef<Path>) -> Result<()> {
        if self.remove(&system_path)? && !self.mode.is_dry_run() {
            self.remove_dir_if_empty(system_path.as_ref().parent().unwrap_or(Path::new("/")));
        }
        Ok(())
    }

    /// Leaves its directories alone, and removes it too if it has none.
    pub fn remove_files_in(&mut self, dir: impl AsRef<Path>) -> Result<()> {
        for name in self.host.list(&dir)? {
            self.unlink(dir.as_ref().join(name))?;
        }
        if !self.mode.is_dry_run() {
            self.remove_dir_if_empty(dir.as_ref());
        }
        Ok(())
    }

    fn remove_dir_if_empty(&self, dir: &Path) {
        let _ = std::fs::remove_dir(self.host.entry(dir));
    }

    pub fn link(&mut self, system_path: impl AsRef<Path>, target: &str) -> Result<()> {
        let path = self.host.entry(&system_path);
        if std::fs::read_link(&path).is_ok_and(|old| old == Path::new(target)) {
            return Ok(());
        }
        self.change(system_path.as_ref(), false, || {
            create_dirs(path.parent().unwrap_or(&path))?;
            unless_missing(fs::remove_file(&path))?;
            fs::os::unix::fs::symlink(target, &path)?;
            sync_parent(&path)
        })
    }

    /// For a link, or a file that is no text. A directory stays.
    pub fn unlink(&mut self, system_path: impl AsRef<Path>) -> Result<()> {
        let path = self.host.entry(&system_path);
        if !path.symlink_metadata().is_ok_and(|entry| !entry.is_dir()) {
            return Ok(());
        }
        self.change(system_path.as_ref(), true, || fs::remove_file(&path).and_then(|()| sync_parent(&path)))
    }

    pub fn copy_program(&mut self, from: &Path, system_path: impl AsRef<Path>) -> Result<()> {
        let (bytes, path) = (fs::read(from)?, self.host.entry(&system_path));
        if from != path && fs::read(&path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        self.change(system_path.as_ref(), false, || replace(&path, &bytes, 0o755, None))
    }

    fn change(&mut self, system_path: &Path, removed: bool, act: impl FnOnce() -> io::Result<()>) -> Result<()> {
        if !self.mode.is_dry_run() {
            act().with_context(|| {
                format!("cannot {} {}", if removed { "remove" } else { "write" }, system_path.display())
            })?;
        }
        self.changes.push(Change { path: system_path.to_owned(), removed, diff: None });
        Ok(())
    }
}

fn existing(path: &Path) -> Result<Option<(String, std::fs::Metadata)>> {
    let Some(metadata) = unless_missing(fs::symlink_metadata(path))? else { return Ok(None) };
    if !metadata.is_file() {
        bail!("{} is not a regular file", path.display());
    }
    Ok(Some((String::from_utf8_lossy(&read_file(path, super::FILE_LIMIT)?).into_owned(), metadata)))
}

fn difference(path: &Path, old: &str, new: &str) -> String {
    let name = path.display().to_string();
    let mut options = diffy::DiffOptions::new();
    options.set_context_len(2).set_original_filename(name.clone()).set_modified_filename(name);
    if old == new { String::new() } else { options.create_patch(old, new).to_string() }
}

fn replace(path: &Path, bytes: &[u8], mode: u32, owner: Option<Ids>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    // The ending keeps it from those who read *.conf or *.yaml. A fixed name lets the next run clear a killed one's.
    let temporary = path.with_file_name(format!(".{name}.novanode-new"));
    create_dirs(path.parent().unwrap_or(path))?;
    unless_missing(fs::remove_file(&temporary))?;
    let fill = || {
        let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&temporary)?;
        if let Some(owner) = owner {
            fchown(&file, Some(owner.user), Some(owner.group))?;
        }
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&temporary, path)
    };
    fill().inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    sync_parent(path)
}

/// `mkdir -p`, durable and 0755 whatever the umask.
pub fn create_dirs(dir: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = dir.ancestors().take_while(|dir| !dir.is_dir()).collect();
    for dir in missing.into_iter().rev() {
        match fs::create_dir(dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && dir.is_dir() => continue,
            created => created?,
        }
        fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        sync_parent(dir)?;
    }
    Ok(())
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}
