//! The `volumes:` part of the config.

use super::values::{self, Mode, Tag};
use crate::disk::{Claim, VolumeId, Witness};
use crate::duration::Wait;
use crate::host::owner::Owner;
use crate::text::quoted;
use crate::yaml::{Entry, Fields, Node, Value, choices};
use anyhow::{Result, bail};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

pub type Volumes = BTreeMap<String, Volume>;

/// `boot` holds a lock and a socket for each, and a process may have only 1,024 open files.
const MOST_VOLUMES: usize = 256;
const MOST_PATHS: usize = 1024;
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

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Volume {
    #[serde(flatten)]
    pub selector: Selector,
    pub partition: Option<u32>,
    pub mount: Option<PathBuf>,
    pub binds: BTreeMap<String, Bind>,
    pub filesystem: Option<Filesystem>,
    pub format: FormatPolicy,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
    pub filesystem_label: Option<String>,
    pub options: Vec<String>,
    pub existing_data: ExistingData,
    pub grow: bool,
    pub wait: Wait,
    pub required_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Selector {
    Id(VolumeId),
    Tag(Tag),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bind {
    pub path: PathBuf,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
}

choices! {
    Filesystem { Ext4 = "ext4", Xfs = "xfs" }
}

choices! {
    FormatPolicy { Never = "never", IfBlank = "if-blank", IfNoSignature = "if-no-signature" }
}

choices! {
    ExistingData { Refuse = "refuse", Copy = "copy", Hide = "hide" }
}

impl Volume {
    /// The word in `required-by` for the units that novanode works out itself.
    pub const AUTO: &str = "auto";

    pub fn new(selector: Selector) -> Self {
        Self {
            selector,
            partition: None,
            mount: None,
            binds: BTreeMap::new(),
            filesystem: None,
            format: FormatPolicy::Never,
            mode: None,
            owner: None,
            filesystem_label: None,
            options: Vec::new(),
            existing_data: ExistingData::Refuse,
            grow: true,
            wait: Wait::seconds(300),
            required_by: vec![Self::AUTO.into()],
        }
    }

    /// With what the command line says instead.
    pub fn with_policy(&self, filesystem: Option<Filesystem>, format: Option<FormatPolicy>) -> Self {
        Self { filesystem: filesystem.or(self.filesystem), format: format.unwrap_or(self.format), ..self.clone() }
    }

    /// Its ID, if the config gives the whole of it.
    pub fn claim(&self) -> Option<Claim> {
        let Selector::Id(id) = &self.selector else { return None };
        Some(Claim { id: id.full()?, from: Witness::Config })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.mount.iter().chain(self.binds.values().map(|bind| &bind.path)).map(PathBuf::as_path)
    }

    /// False if it is declared only for its links.
    pub fn is_to_be_mounted(&self) -> bool {
        self.paths().next().is_some()
    }

    /// Whether one of its mount points lies on `other`.
    pub fn is_inside(&self, other: &Self) -> bool {
        self.paths().any(|path| other.paths().any(|outer| is_below(path, outer)))
    }

    /// What both claim, if anything.
    pub fn clash(&self, other: &Self) -> Option<String> {
        let same_disk = match (&self.selector, &other.selector) {
            (Selector::Id(one), Selector::Id(two)) => one.short() == two.short(),
            (one, two) => one == two,
        };
        let same_path = self.paths().find(|path| other.paths().any(|theirs| theirs.as_os_str() == path.as_os_str()));
        same_disk.then(|| format!("the disk {}", self.selector)).or(same_path.map(|path| path.display().to_string()))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Tag(tag) => write!(f, "tag:{tag}"),
        }
    }
}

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

/// Adds a volume, unless it cannot stand beside the others.
pub fn declare(volumes: &mut Volumes, name: &str, volume: Volume) -> Result<()> {
    if !is_plain_name(name) || name.parse::<VolumeId>().is_ok() {
        bail!("{} cannot name a volume; use up to 64 letters, digits, `-`, `_` and `.`, and not an ID", quoted(name));
    }
    if volumes.len() >= MOST_VOLUMES {
        bail!("more than {MOST_VOLUMES} volumes are declared");
    }
    if volumes.values().chain([&volume]).flat_map(Volume::paths).count() > MOST_PATHS {
        bail!("the volumes have more than {MOST_PATHS} mount points together");
    }
    if let Some((other, what)) = volumes.iter().find_map(|(other, declared)| Some((other, volume.clash(declared)?))) {
        bail!("volumes {other} and {name} both claim {what}");
    }
    let distinct: BTreeSet<&Path> = volume.paths().collect();
    if distinct.len() < volume.paths().count() || volume.is_inside(&volume) {
        bail!("volume {name} has one path at or inside another of its own");
    }
    let (mut around, mut rest) = (vec![&volume], Vec::from_iter(volumes.values()));
    while let Some(inner) = around.pop() {
        if inner.is_inside(&volume) {
            bail!("volume {name} is mounted both inside and around another, so neither could go first");
        }
        around.extend(rest.extract_if(.., |outer| inner.is_inside(outer)));
    }
    volumes.insert(name.into(), volume);
    Ok(())
}

/// By their bytes, since mount points are in normal form and every pair of them is compared.
fn is_below(path: &Path, outer: &Path) -> bool {
    let (path, outer) = (path.as_os_str().as_encoded_bytes(), outer.as_os_str().as_encoded_bytes());
    path.get(outer.len()) == Some(&b'/') && path.starts_with(outer)
}

fn is_plain_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub fn mount_point(text: &str) -> Result<PathBuf, &'static str> {
    let path = values::absolute_path(text)?;
    let covers = NEEDED_DIRS.iter().chain(&RESERVED_TREES).any(|dir| Path::new(dir).starts_with(&path));
    if covers || RESERVED_TREES.iter().any(|dir| path.starts_with(dir)) {
        return Err(
            "the system or novanode itself needs this directory; choose one further down, such as /var/lib/etcd",
        );
    }
    if crate::host::systemd::mount_unit(&path).len() > 255 {
        Err("too long for a systemd mount unit")
    } else {
        Ok(path)
    }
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
