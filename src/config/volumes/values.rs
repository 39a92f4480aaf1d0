//! Reads and checks the single values of a volume. The `read_` functions are those that serde calls.

use super::Volume;
use crate::config::field;
use crate::config::values::{absolute_path, one_line};
use crate::text::printable;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Directories that novanode itself runs on. A mount may go below one, but not over it.
const NEEDED_DIRS: [&str; 12] = [
    "/etc/systemd/system",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/boot",
    "/var/run",
    "/run/systemd",
];
/// Directories that a mount may go neither over nor below.
const RESERVED_TREES: [&str; 6] = ["/proc", "/sys", "/dev", "/etc/novanode", "/run/novanode", "/var/lib/novanode"];
/// systemd's limit, in bytes.
const LONGEST_UNIT_NAME: usize = 255;
/// The longest name of a service, without `.service`.
const LONGEST_SERVICE_NAME: usize = 200;
/// Mount options that change what is mounted or when, and not how the filesystem behaves.
pub const FORBIDDEN_OPTIONS: [&str; 7] = ["bind", "rbind", "move", "remount", "loop", "offset", "nofail"];
/// Words in fstab that mount(8) and systemd act on, and that mean nothing where novanode does the mounting.
const FSTAB_WORDS: [&str; 8] = ["defaults", "rw", "auto", "noauto", "_netdev", "nobootwait", "comment", "nouser"];
/// The types of unit other than `service`.
const OTHER_UNIT_TYPES: [&str; 10] =
    ["socket", "target", "mount", "automount", "timer", "path", "slice", "scope", "device", "swap"];

/// Reads `partition`, which is text in YAML and a number where it is stored.
pub fn read_partition<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };

    match text.parse() {
        Ok(number) if number > 0 => Ok(Some(number)),
        _ => Err(field::refusal(&text, "expected a partition number, from 1")),
    }
}

/// Reads `mount`.
pub fn read_mount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    field::optional(input, mount_point)
}

/// Reads a bind's `path`.
pub fn read_bind_path<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    field::one(input, mount_point)
}

/// Reads `filesystem-label`. Its length depends on `filesystem`, and so is checked later.
pub fn read_label<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    field::optional(input, one_line)
}

/// Reads `options`.
pub fn read_options<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    field::list(input, mount_options)
}

/// Reads `required-by`.
pub fn read_services<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    field::list(input, service)
}

/// The text as a path in normal form, if a volume may be mounted there.
pub fn mount_point(text: &str) -> Result<PathBuf, &'static str> {
    let path = absolute_path(text)?;

    let covers_needed_dir = NEEDED_DIRS.iter().chain(&RESERVED_TREES).any(|dir| Path::new(dir).starts_with(&path));
    let is_in_reserved_tree = RESERVED_TREES.iter().any(|dir| path.starts_with(dir));
    if covers_needed_dir || is_in_reserved_tree {
        return Err(
            "the system or novanode itself needs this directory; choose one further down, such as /var/lib/etcd",
        );
    }
    if crate::sys::systemd::mount_unit(&path).len() > LONGEST_UNIT_NAME {
        return Err("too long for a systemd mount unit");
    }

    Ok(path)
}

/// The text, if it is one mount option or several between commas, and all are allowed.
pub fn mount_options(text: &str) -> Result<String, String> {
    if text.is_empty() || text.contains(char::is_whitespace) {
        return Err("expected a mount option such as noatime, without spaces".into());
    }

    match text.split(',').map(name_of).find(|name| is_forbidden(name)) {
        Some(name) if name == "nofail" => {
            Err("leave out `nofail`: with novanode, a missing volume never stops the machine from booting".into())
        }
        Some(name) => Err(format!(
            "leave out `{}`: novanode decides itself what is mounted and when, so give only the filesystem's options",
            printable(&name)
        )),
        None => Ok(one_line(text)?),
    }
}

/// What an option from fstab says about how the filesystem behaves, which belongs in the config too.
pub fn filesystem_options(option: &str) -> Vec<&str> {
    match name_of(option).as_str() {
        // These say who may mount it, and mount(8) then adds restrictions.
        "user" | "users" => vec!["nosuid", "nodev", "noexec"],
        "owner" | "group" => vec!["nosuid", "nodev"],
        name if name.is_empty() || is_forbidden(name) || FSTAB_WORDS.contains(&name) || name.starts_with("x-") => {
            Vec::new()
        }
        _ => vec![option],
    }
}

/// The name in `name` or `name=value`.
fn name_of(option: &str) -> String {
    option.split('=').next().unwrap_or_default().to_ascii_lowercase()
}

fn is_forbidden(name: &str) -> bool {
    FORBIDDEN_OPTIONS.contains(&name) || name.starts_with("x-mount.")
}

/// The full name of a service that can be held back, or `auto`.
pub fn service(text: &str) -> Result<String, &'static str> {
    if text == Volume::AUTO {
        return Ok(text.into());
    }
    let name = text.strip_suffix(".service").unwrap_or(text);

    if let Some((_, unit_type)) = name.rsplit_once('.')
        && OTHER_UNIT_TYPES.contains(&unit_type)
    {
        return Err("only a service can be held back; other units can order themselves after novanode-ready.target");
    }
    if name.starts_with("novanode") {
        return Err("novanode cannot wait for itself");
    }
    if !is_service_name(name) {
        return Err("expected `auto` or a service such as etcd.service");
    }

    Ok(format!("{name}.service"))
}

/// Whether `name`, without `.service`, can name one service. A template such as `getty@` cannot.
fn is_service_name(name: &str) -> bool {
    name.len() <= LONGEST_SERVICE_NAME
        && !name.ends_with('@')
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c))
}
