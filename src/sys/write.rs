//! Atomic, durable writes that can also be only described.

use super::owner::OwnerIds;
use super::{FILE_LIMIT, Host, read_file, unless_missing};
use crate::text::size;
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

/// What a file is to hold, and who may read it.
pub struct Content<'a> {
    pub text: &'a str,
    pub mode: u32,
    /// None leaves it to whoever runs us.
    pub owner: Option<OwnerIds>,
    /// Makes the text fit to show in a difference.
    pub mask: fn(&str) -> String,
}

impl<'a> From<&'a str> for Content<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, mode: 0o644, owner: None, mask: str::to_owned }
    }
}

/// One file that was changed, or would be.
#[derive(Debug, serde::Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub removed: bool,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Changes files, each only where it differs, and keeps a list of them. Callers hold the lock that guards the file.
pub struct Writer<'a> {
    pub host: &'a Host,
    pub mode: RunMode,
    pub changes: Vec<Change>,
}

impl<'a> Writer<'a> {
    pub fn new(host: &'a Host, mode: RunMode) -> Self {
        Self { host, mode, changes: Vec::new() }
    }

    /// Makes the file hold this content, and returns whether it differed.
    pub fn write<'c>(&mut self, system_path: impl AsRef<Path>, content: impl Into<Content<'c>>) -> Result<bool> {
        let system_path = system_path.as_ref();
        let content = content.into();
        if content.text.len() as u64 > FILE_LIMIT {
            bail!("{} would be larger than {}, and could not be read again", system_path.display(), size(FILE_LIMIT));
        }

        let path = self.host.entry(system_path);
        let mut old_text = String::new();
        let mut access = String::new();
        if let Some((text, metadata)) = existing(&path)? {
            access = access_difference(&metadata, &content);
            if access.is_empty() && text == content.text {
                return Ok(false);
            }
            old_text = text;
        }

        let diff = match self.mode {
            RunMode::DryRun => {
                Some(access + &difference(system_path, &(content.mask)(&old_text), &(content.mask)(content.text)))
            }
            RunMode::Act => {
                replace(&path, content.text.as_bytes(), content.mode, content.owner)
                    .with_context(|| format!("cannot write {}", system_path.display()))?;
                None
            }
        };
        self.changes.push(Change { path: system_path.to_owned(), removed: false, diff });
        Ok(true)
    }

    /// Removes a text file, and returns whether it was there.
    pub fn remove(&mut self, system_path: impl AsRef<Path>) -> Result<bool> {
        let system_path = system_path.as_ref();
        let path = self.host.entry(system_path);
        let Some((old, _)) = existing(&path)? else { return Ok(false) };

        let diff = match self.mode {
            RunMode::DryRun => Some(difference(system_path, &old, "")),
            RunMode::Act => {
                fs::remove_file(&path)?;
                sync_parent(&path)?;
                None
            }
        };
        self.changes.push(Change { path: system_path.to_owned(), removed: true, diff });
        Ok(true)
    }

    /// Removes a drop-in. Its directory goes too, unless someone else has a file there.
    pub fn remove_with_its_dir(&mut self, system_path: impl AsRef<Path>) -> Result<()> {
        if self.remove(&system_path)? && !self.mode.is_dry_run() {
            self.remove_dir_if_empty(system_path.as_ref().parent().unwrap_or(Path::new("/")));
        }
        Ok(())
    }

    /// Removes the files in a directory, and the directory too if it has no others in it.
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

    /// Makes a symlink, in place of whatever was there.
    pub fn link(&mut self, system_path: impl AsRef<Path>, target: &str) -> Result<()> {
        let path = self.host.entry(&system_path);
        if std::fs::read_link(&path).is_ok_and(|old| old == Path::new(target)) {
            return Ok(());
        }

        self.change(system_path.as_ref(), Edit::Write, || {
            create_dirs(path.parent().unwrap_or(&path))?;
            unless_missing(fs::remove_file(&path))?;
            fs::os::unix::fs::symlink(target, &path)?;
            sync_parent(&path)
        })
    }

    /// Removes a link, or a file that is not text. A directory stays.
    pub fn unlink(&mut self, system_path: impl AsRef<Path>) -> Result<()> {
        let path = self.host.entry(&system_path);
        if !path.symlink_metadata().is_ok_and(|entry| !entry.is_dir()) {
            return Ok(());
        }

        self.change(system_path.as_ref(), Edit::Remove, || fs::remove_file(&path).and_then(|()| sync_parent(&path)))
    }

    /// Puts a copy of a program in place, unless the same is there.
    pub fn copy_program(&mut self, from: &Path, system_path: impl AsRef<Path>) -> Result<()> {
        let bytes = fs::read(from)?;
        let path = self.host.entry(&system_path);
        if from != path && fs::read(&path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }

        self.change(system_path.as_ref(), Edit::Write, || replace(&path, &bytes, 0o755, None))
    }

    fn change(&mut self, system_path: &Path, edit: Edit, act: impl FnOnce() -> io::Result<()>) -> Result<()> {
        if !self.mode.is_dry_run() {
            act().with_context(|| format!("cannot {edit} {}", system_path.display()))?;
        }

        let removed = edit == Edit::Remove;
        self.changes.push(Change { path: system_path.to_owned(), removed, diff: None });
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Edit {
    Write,
    Remove,
}

/// A line for each of the mode and the owner that would change.
fn access_difference(old: &std::fs::Metadata, new: &Content) -> String {
    let mut lines = String::new();

    let old_mode = old.mode() & 0o7777;
    if old_mode != new.mode {
        lines += &format!("mode {old_mode:04o} -> {:04o}\n", new.mode);
    }
    if let Some(owner) = new.owner
        && owner != OwnerIds::of(old)
    {
        lines += &format!("owner {} -> {owner}\n", OwnerIds::of(old));
    }
    lines
}

/// The text and the metadata of the file that is there now.
fn existing(path: &Path) -> Result<Option<(String, std::fs::Metadata)>> {
    let Some(metadata) = unless_missing(fs::symlink_metadata(path))? else { return Ok(None) };
    if !metadata.is_file() {
        bail!("{} is not a regular file", path.display());
    }
    Ok(Some((String::from_utf8_lossy(&read_file(path, FILE_LIMIT)?).into_owned(), metadata)))
}

fn difference(path: &Path, old: &str, new: &str) -> String {
    let name = path.display().to_string();
    let mut options = diffy::DiffOptions::new();
    options.set_context_len(2).set_original_filename(name.clone()).set_modified_filename(name);
    if old == new { String::new() } else { options.create_patch(old, new).to_string() }
}

/// Replaces a file at once, so that no reader and no power cut finds half of it.
pub fn replace(path: &Path, bytes: &[u8], mode: u32, owner: Option<OwnerIds>) -> io::Result<()> {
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
    if let Err(error) = fill() {
        let _ = fs::remove_file(&temporary);
        return Err(error);
    }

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

/// Makes a new, renamed or removed entry durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}
