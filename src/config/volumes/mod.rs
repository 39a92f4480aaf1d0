//! A declared volume, and which of them can stand together.

mod read;

pub use read::{mount_point, read};

use super::values::{Mode, Tag};
use crate::duration::Wait;
use crate::formats::yaml::choices;
use crate::storage::block::{Claim, VolumeId, Witness};
use crate::sys::owner::Owner;
use crate::text::quoted;
use anyhow::{Result, bail};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

pub type Volumes = BTreeMap<String, Volume>;

/// `boot` holds a lock and a socket for each, and a process may have only 1,024 open files.
const MOST_VOLUMES: usize = 256;
const MOST_PATHS: usize = 1024;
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

    /// The filesystem of this name, if the volume may hold it.
    pub fn accepts(&self, kind: &str) -> Option<Filesystem> {
        kind.parse().ok().filter(|&found| self.filesystem.is_none_or(|wanted| wanted == found))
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
