//! Takes the config files out of cloud-init's user-data, so that they can be checked before there is a server.

use super::files::{ConfigFile, DROP_IN_DIR, MAIN_FILES, is_drop_in};
use crate::formats::yaml::{self, Node};
use crate::sys::FILE_LIMIT;
use crate::sys::file_set::MOST_FILES;
use crate::text::{decode, quoted, size};
use anyhow::{Result, bail};
use base64::Engine;
use std::collections::BTreeMap;
use std::path::Path;

const HEADER: &str = "#cloud-config";
const TEMPLATE: &str = "## template:";

/// The config files that one file holds.
#[derive(Default)]
pub struct Unpacked {
    /// In the order in which they are merged.
    pub files: Vec<ConfigFile>,
    pub warnings: Vec<String>,
}

impl Unpacked {
    /// A file that is itself a config.
    pub fn plain(name: &str, bytes: Vec<u8>) -> Self {
        Self { files: vec![ConfigFile::new(name, bytes)], warnings: Vec::new() }
    }
}

/// Takes a file for user-data if it says so or has `write_files`, and otherwise for a config.
pub fn unpack(name: &str, bytes: Vec<u8>) -> Result<Unpacked> {
    let text = decode(&bytes).unwrap_or_default();
    if text.starts_with("Content-Type:") {
        bail!("{name} is user-data in several parts; check the part that starts with {HEADER}");
    }

    if text.starts_with("#!") {
        bail!("{name} is a script; check the config that it writes");
    }

    let has_header = starts_with_header(&text);
    let document = match yaml::parse_forgiving(name, &bytes) {
        Ok(document) if document.entry("write_files").is_some() => document,
        Ok(document) if has_header && !looks_like_a_config(&document) => document,
        Err(_) if text.starts_with(TEMPLATE) && text.contains("{%") => {
            bail!("{name} is a template, and is no YAML yet; check what `cloud-init devel render` makes of it")
        }
        _ => return Ok(Unpacked::plain(name, bytes)),
    };

    let mut unpacked = from_write_files(&document, &text)?;
    if unpacked.files.is_empty() {
        let elsewhere = unpacked.warnings.iter().map(|warning| format!("\n{warning}")).collect::<String>();
        bail!("{name} is user-data, and its `write_files` has no {}{elsewhere}", MAIN_FILES[0]);
    }
    if !has_header {
        unpacked.warnings.push(format!("{name} does not start with {HEADER}, so cloud-init would ignore it"));
    } else if !starts_with_header(&String::from_utf8_lossy(&bytes)) {
        unpacked.warnings.push(format!("{name} starts with a byte order mark, so cloud-init would ignore it"));
    }
    Ok(unpacked)
}

/// As cloud-init tells it. A template's header is on its second line.
fn starts_with_header(text: &str) -> bool {
    let mut lines = text.trim_start().lines().filter(|line| !line.starts_with(TEMPLATE));

    lines.next().is_some_and(|line| line.trim().eq_ignore_ascii_case(HEADER))
}

/// Whether it has one of the config's own keys. The header is only a comment there.
fn looks_like_a_config(document: &Node) -> bool {
    ["region", "grow-root", "identity", "kubelet", "cloud-config", "volumes"]
        .iter()
        .any(|key| document.entry(key).is_some())
}

fn from_write_files(document: &Node, text: &str) -> Result<Unpacked> {
    let mut warnings = Vec::new();
    // The main file sorts before the drop-ins. As on the server, the last entry for a path wins.
    let mut by_path: BTreeMap<(bool, &Path), ConfigFile> = BTreeMap::new();

    for entry in document.get("write_files").map(Node::items).unwrap_or_default() {
        let Some(path) = entry.get("path").and_then(|path| path.text().ok()).map(Path::new) else { continue };
        let place = &entry.place;

        let is_main = MAIN_FILES.iter().any(|main| path == Path::new(main));
        let is_a_drop_in = path.parent() == Some(Path::new(DROP_IN_DIR))
            && path.file_name().is_some_and(|name| is_drop_in(&name.to_string_lossy()));
        if !is_main && !is_a_drop_in {
            if path.starts_with("/etc/novanode") && path.extension().is_some_and(|end| end == "yaml" || end == "yml") {
                warnings.push(format!("{place}: novanode reads no config from {}", path.display()));
            }
            continue;
        }

        if is_on(entry, "defer") {
            warnings.push(format!("{place}: with `defer`, the file is written after the kubelet may have started"));
        }

        let mut file = content_of(entry, path, text);
        if is_on(entry, "append") {
            file.content =
                Err(place.error("a file with `append` cannot be checked by itself; write a drop-in instead"));
        }
        by_path.insert((is_a_drop_in, path), file);
    }

    if by_path.keys().filter(|(is_a_drop_in, _)| !is_a_drop_in).count() > 1 {
        bail!("`write_files` has both {} and {}; keep one", MAIN_FILES[0], MAIN_FILES[1]);
    }

    // The server would refuse them.
    let bytes: usize = by_path.values().map(|file| file.content.as_ref().map_or(0, Vec::len)).sum();
    if by_path.len() > MOST_FILES || bytes as u64 > FILE_LIMIT {
        bail!("the config in `write_files` has more than {MOST_FILES} files, or more than {}", size(FILE_LIMIT));
    }
    Ok(Unpacked { files: by_path.into_values().collect(), warnings })
}

fn is_on(entry: &Node, key: &str) -> bool {
    entry.get(key).is_some_and(|value| value.boolean().unwrap_or(false))
}

/// One entry's file. Where its lines stand as they are in the user-data, messages name the user-data's lines.
fn content_of(entry: &Node, path: &Path, user_data: &str) -> ConfigFile {
    let outer_name = entry.place.file();

    if let Some(content) = entry.get("content")
        && let Ok(text) = content.text()
        && stands_below(content.place.line(), text, user_data)
        && entry.get("encoding").is_none()
    {
        return ConfigFile::new(outer_name, ("\n".repeat(content.place.line()) + text).into_bytes());
    }

    ConfigFile { name: format!("{} in {outer_name}", path.display()), content: decoded_content(entry) }
}

/// Whether the text stands line by line in the user-data, below the line that has its `|`.
fn stands_below(line: usize, text: &str, user_data: &str) -> bool {
    let outer = user_data.lines().skip(line).take(text.lines().count());

    outer.map(str::trim).eq(text.lines().map(str::trim))
}

fn decoded_content(entry: &Node) -> Result<Vec<u8>> {
    let Some(content) = entry.get("content") else { return Err(entry.place.error("this file has no `content`")) };
    let text = content.text().map_err(|_| content.place.error("`content` has to be text; write `content: |`"))?;
    let encoding = entry.get("encoding").map(Node::text).transpose()?.unwrap_or("text/plain");

    match encoding.to_ascii_lowercase().as_str() {
        "text/plain" => Ok(text.into()),
        "b64" | "base64" => base64::engine::general_purpose::STANDARD
            .decode(text.replace(char::is_whitespace, ""))
            .map_err(|_| content.place.error("this is not base64")),
        _ => Err(entry.place.error(format!(
            "a file with the encoding {} cannot be checked here; check it before it is packed",
            quoted(encoding)
        ))),
    }
}
