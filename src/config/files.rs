//! Finds and merges the config files.

use super::Presence;
use crate::formats::yaml::{self, Node};
use crate::sys::file_set::FileSet;
use crate::sys::{FILE_LIMIT, Host, read_at_most, unless_missing};
use anyhow::{Context, Result, bail};
use std::path::Path;

/// The two names that the main file may have.
pub const MAIN_FILES: [&str; 2] = ["/etc/novanode/config.yaml", "/etc/novanode/config.yml"];
/// The directory of the files that are merged over the main one.
pub const DROP_IN_DIR: &str = "/etc/novanode/config.yaml.d";

/// One file of the config, or why it could not be read.
pub struct ConfigFile {
    /// What messages call it.
    pub name: String,
    pub content: Result<Vec<u8>>,
}

impl ConfigFile {
    pub fn new(name: &str, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), content: Ok(bytes) }
    }
}

/// The config as one document: the `named` file alone, or else the system's files merged. None if there is no file.
pub fn merged(host: &Host, named: Option<&Path>) -> Result<(Option<Node>, Presence)> {
    let files = match named {
        Some(file) => vec![ConfigFile::new(&file.display().to_string(), read_named_file(file)?)],
        None => read_system_files(host)?,
    };

    let mut series = yaml::Series::default();
    let mut merged = None;
    let mut presence = Presence::default();
    for ConfigFile { name, content } in files {
        let document = series.parse(&name, &content?)?;
        presence.note(name, &document);
        lay_over(&mut merged, document)?;
    }
    Ok((merged, presence))
}

/// Reads a file from the command line. Its path is taken as typed, and not below `--root`.
pub fn read_named_file(file: &Path) -> Result<Vec<u8>> {
    let name = file.display().to_string();
    log::debug!("reading the config from {name} alone");

    Ok(read_at_most(fs_err::File::open(file)?, FILE_LIMIT, &name)?)
}

/// Reads the main file and the drop-ins, within the limits that they share. It stops at one that cannot be read.
pub fn read_system_files(host: &Host) -> Result<Vec<ConfigFile>> {
    let mut file_set = FileSet::new(host);
    let mut files = Vec::new();

    for name in system_files(host)? {
        log::debug!("reading the config from {name}");
        let content =
            file_set.read(&name).and_then(|bytes| bytes.with_context(|| format!("{name} is a link to nothing")));

        let is_unreadable = content.is_err();
        files.push(ConfigFile { name, content });
        if is_unreadable {
            break;
        }
    }
    Ok(files)
}

/// Merges one file's document over those before it.
pub fn lay_over(merged: &mut Option<Node>, document: Node) -> Result<()> {
    // Each file has to be a map by itself, even if a later one would replace it.
    document.entries()?;

    match merged {
        None => *merged = Some(document),
        // A file that says only `null` must not erase the others.
        Some(_) if document.is_unset() => log::debug!("{} is empty, and changes nothing", document.place.file()),
        Some(earlier) => earlier.merge(document),
    }
    Ok(())
}

/// The paths of the config files that exist, in the order in which they are merged.
fn system_files(host: &Host) -> Result<Vec<String>> {
    let mut files = Vec::new();

    for file in MAIN_FILES {
        // A link to nothing counts, so that it is reported and not taken for "no config".
        if unless_missing(fs_err::symlink_metadata(host.entry(file)))?.is_some() {
            files.push(file.to_owned());
        }
    }
    if let [first, second] = files.as_slice() {
        bail!("both {first} and {second} exist; keep one");
    }

    for name in host.list(DROP_IN_DIR)? {
        if is_drop_in(&name) {
            files.push(format!("{DROP_IN_DIR}/{name}"));
        }
    }

    Ok(files)
}

/// Whether a file of this name is part of the config, and not a backup or an editor's hidden file.
pub fn is_drop_in(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}
