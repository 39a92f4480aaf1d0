//! Finds and merges the config files.

use crate::formats::yaml::{self, Node};
use crate::sys::FILE_LIMIT;
use crate::sys::Host;
use crate::sys::file_set::FileSet;
use crate::sys::read_at_most;
use anyhow::{Context, Result, bail};
use std::path::Path;

const MAIN_FILES: [&str; 2] = ["/etc/novanode/config.yaml", "/etc/novanode/config.yml"];
pub const DROP_IN_DIR: &str = "/etc/novanode/config.yaml.d";

/// None if there is no file.
pub fn merged(host: &Host, named: Option<&Path>) -> Result<Option<Node>> {
    if let Some(file) = named {
        let name = file.display().to_string();
        return yaml::parse(&name, &read_at_most(fs_err::File::open(file)?, FILE_LIMIT, &name)?).map(Some);
    }
    let mut merged: Option<Node> = None;
    let (mut files, mut series) = (FileSet::new(host), yaml::Series::default());
    for file in system_files(host)? {
        let document =
            series.parse(&file, &files.read(&file)?.with_context(|| format!("{file} is a link to nothing"))?)?;
        document.entries()?;
        match &mut merged {
            // A file that says only `null` must not erase the others.
            Some(_) if document.is_unset() => {}
            Some(earlier) => earlier.merge(document),
            None => merged = Some(document),
        }
    }
    Ok(merged)
}

/// A file that is empty, or has `volumes:` with nothing after it.
pub fn file_left_blank(host: &Host) -> Option<String> {
    let is_blank = |file: &String| {
        let Some(document) = host.read(file).ok().flatten().and_then(|bytes| yaml::parse(file, &bytes).ok()) else {
            return false;
        };
        let is_bare_key =
            |entry: &yaml::Entry| entry.key == "volumes" && matches!(entry.node.value, yaml::Value::Empty);
        document.is_unset() || document.entries().unwrap_or_default().iter().any(is_bare_key)
    };
    system_files(host).ok()?.into_iter().find(is_blank)
}

/// Whether any file has this text, in any letter case. It costs far less than to parse them.
pub fn mentions(host: &Host, lower_case: &str) -> bool {
    let text = |file: &String| crate::text::decode(&host.read(file).ok()??).ok();
    system_files(host)
        .unwrap_or_default()
        .iter()
        .filter_map(text)
        .any(|text| text.to_ascii_lowercase().contains(lower_case))
}

fn system_files(host: &Host) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for file in MAIN_FILES {
        if crate::sys::unless_missing(fs_err::symlink_metadata(host.entry(file)))?.is_some() {
            files.push(file.to_owned());
        }
    }
    if let [first, second] = &files[..] {
        bail!("both {first} and {second} exist; keep one");
    }
    let is_config = |name: &String| !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"));
    files.extend(host.list(DROP_IN_DIR)?.into_iter().filter(is_config).map(|name| format!("{DROP_IN_DIR}/{name}")));
    Ok(files)
}
