//! From the YAML of `volumes:` to checked values.

use super::{Bind, Filesystem, FormatPolicy, Selector, Volume, Volumes, declare, is_plain_name};
use crate::config::values;
use crate::formats::yaml::{Entry, Fields, Node, Value};
use crate::text::quoted;
use anyhow::Result;
use std::path::{Path, PathBuf};

const KEYS: [&str; 15] = [
    "id",
    "tag",
    "partition",
    "mount",
    "binds",
    "filesystem",
    "format",
    "mode",
    "owner",
    "filesystem-label",
    "options",
    "existing-data",
    "grow",
    "wait",
    "required-by",
];
/// A mount over one of these would take away what novanode itself runs on.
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
const RESERVED_TREES: [&str; 6] = ["/proc", "/sys", "/dev", "/etc/novanode", "/run/novanode", "/var/lib/novanode"];

pub fn read(node: Option<&Node>) -> Result<Volumes> {
    let mut volumes = Volumes::new();
    // `null` is how a drop-in takes a volume away.
    for entry in node
        .map(Node::entries)
        .transpose()?
        .unwrap_or_default()
        .iter()
        .filter(|entry| !matches!(entry.node.value, Value::Null))
    {
        let volume = read_volume(entry)?;
        declare(&mut volumes, &entry.key, volume).map_err(|error| entry.place.error(error))?;
    }
    Ok(volumes)
}

pub fn mount_point(text: &str) -> Result<PathBuf, &'static str> {
    let path = values::absolute_path(text)?;
    let covers = NEEDED_DIRS.iter().chain(&RESERVED_TREES).any(|dir| Path::new(dir).starts_with(&path));
    if covers || RESERVED_TREES.iter().any(|dir| path.starts_with(dir)) {
        return Err(
            "the system or novanode itself needs this directory; choose one further down, such as /var/lib/etcd",
        );
    }
    if crate::sys::systemd::mount_unit(&path).len() > 255 { Err("too long for a systemd mount unit") } else { Ok(path) }
}

fn read_volume(entry: &Entry) -> Result<Volume> {
    let fields = Fields::new(Some(&entry.node), &KEYS)?;
    let invalid = |why: &str| entry.place.error(format!("volume {} {why}", quoted(&entry.key)));
    let defaults = Volume::new(match (fields.read("id", Node::parse)?, fields.read("tag", Node::parse)?) {
        (Some(id), None) => Selector::Id(id),
        (None, Some(tag)) => Selector::Tag(tag),
        (None, None) => return Err(invalid("needs `id` or `tag`")),
        (Some(_), Some(_)) => return Err(invalid("has both `id` and `tag`; keep one")),
    });
    // Their defaults are to mount nothing and to use the whole disk, which an unfilled template must not choose.
    let is_unfilled = |key: &&Entry| matches!((&*key.key, &key.node.value), ("mount" | "partition", Value::Empty));
    if let Some(Entry { key, place, .. }) = entry.node.entries()?.iter().find(is_unfilled) {
        return Err(place.error(format!("the value of `{key}` is missing; fill it in, or remove the key")));
    }
    let filesystem = fields.read("filesystem", Node::parse)?;
    let partition =
        |text: &str| text.parse().ok().filter(|&number: &u32| number > 0).ok_or("expected a partition number, from 1");
    let binds = fields
        .read("binds", Node::entries)?
        .unwrap_or_default()
        .iter()
        .filter(|bind| !matches!(bind.node.value, Value::Null));
    let volume = Volume {
        partition: fields.read("partition", |node| node.convert(partition))?,
        mount: fields.read("mount", |node| node.convert(mount_point))?,
        binds: binds.map(read_bind).collect::<Result<_>>()?,
        filesystem,
        format: fields.read("format", Node::parse)?.unwrap_or(defaults.format),
        mode: fields.read("mode", Node::parse)?,
        owner: fields.read("owner", Node::parse)?,
        filesystem_label: fields.read("filesystem-label", |node| node.convert(|text| label(text, filesystem)))?,
        options: fields.list("options", |node| node.convert(option))?.unwrap_or_default(),
        existing_data: fields.read("existing-data", Node::parse)?.unwrap_or(defaults.existing_data),
        grow: fields.read("grow", Node::boolean)?.unwrap_or(defaults.grow),
        wait: fields.read("wait", Node::parse)?.unwrap_or(defaults.wait),
        required_by: fields.list("required-by", |node| node.convert(service))?.unwrap_or(defaults.required_by),
        selector: defaults.selector,
    };
    if volume.partition.is_some() && volume.format != FormatPolicy::Never {
        return Err(invalid("names a `partition`, which is never formatted; remove `format`"));
    }
    if !volume.is_to_be_mounted() && volume.required_by.iter().any(|unit| unit != Volume::AUTO) {
        return Err(invalid("has `required-by` but no `mount` or `binds` to wait for"));
    }
    Ok(volume)
}

fn read_bind(entry: &Entry) -> Result<(String, Bind)> {
    if !is_plain_name(&entry.key) {
        return Err(entry.place.error(format!(
            "{} cannot name a subdirectory; use letters, digits, `-`, `_` and `.`",
            quoted(&entry.key)
        )));
    }
    let is_map = matches!(entry.node.value, Value::Map(_));
    let fields = Fields::new(Some(&entry.node).filter(|_| is_map), &["path", "mode", "owner"])?;
    let path = if is_map {
        fields.get("path").ok_or_else(|| entry.place.error("this bind needs a `path`"))?
    } else {
        &entry.node
    };
    let bind = Bind {
        path: path.convert(mount_point)?,
        mode: fields.read("mode", Node::parse)?,
        owner: fields.read("owner", Node::parse)?,
    };
    Ok((entry.key.clone(), bind))
}

fn label(text: &str, filesystem: Option<Filesystem>) -> Result<String, String> {
    let longest = if filesystem == Some(Filesystem::Xfs) { 12 } else { 16 };
    if text.len() > longest {
        return Err(format!("{} takes a label of at most {longest} bytes", filesystem.unwrap_or(Filesystem::Ext4)));
    }
    Ok(values::one_line(text)?)
}

fn option(text: &str) -> Result<String, &'static str> {
    let changes_the_operation = |word: &str| {
        let name = word.split('=').next().unwrap_or_default().to_ascii_lowercase();
        ["bind", "rbind", "move", "remount", "loop", "offset", "nofail"].contains(&name.as_str())
            || name.starts_with("x-mount.")
    };
    if text.is_empty() || text.contains(char::is_whitespace) {
        Err("expected a mount option such as noatime, without spaces")
    } else if text.split(',').any(changes_the_operation) {
        Err("novanode decides itself what is mounted and when; give only the filesystem's options")
    } else {
        values::one_line(text)
    }
}

fn service(text: &str) -> Result<String, &'static str> {
    const OTHER_TYPES: [&str; 10] =
        ["socket", "target", "mount", "automount", "timer", "path", "slice", "scope", "device", "swap"];
    let stem = text.strip_suffix(".service").unwrap_or(text);
    if text == Volume::AUTO {
        Ok(text.into())
    } else if stem.rsplit_once('.').is_some_and(|(_, kind)| OTHER_TYPES.contains(&kind)) {
        Err("only a service can be held back; other units can order themselves after novanode-ready.target")
    } else if stem.starts_with("novanode") {
        Err("novanode cannot wait for itself")
    } else if stem.len() > 200
        || stem.ends_with('@')
        || !stem.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c))
    {
        Err("expected `auto` or a service such as etcd.service")
    } else {
        Ok(format!("{stem}.service"))
    }
}
