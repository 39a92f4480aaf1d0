//! The `volumes:` part of the config.

mod check;
mod encryption;
mod growth;
mod roster;
mod selector;
mod values;

pub use check::{is_plain_name, is_volume_name};
pub use encryption::KeySource;
pub use growth::Growth;
pub use roster::Roster;
pub use selector::{LocalKind, Selector};
pub use values::{filesystem_options, mount_options, mount_point, service};
#[cfg(test)]
pub use {check::LONGEST_NAME, values::FORBIDDEN_OPTIONS};

use super::{Mode, Tag, field};
use crate::duration::Wait;
use crate::storage::block::{Claim, Witness};
use crate::sys::owner::Owner;
use crate::text::unknown_word;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Not;
use std::path::{Path, PathBuf};
use strum::{Display, EnumString, VariantArray, VariantNames};

/// The declared volumes, by name. Add to them with `declare`.
pub type Volumes = BTreeMap<String, Volume>;

/// The keys that are serialised only when they are on. A config without them so keeps the digest and the stored form
/// that it had in a release that did not know them.
const KEYS_ONLY_WHEN_ON: [&str; 5] = ["id", "local", "stripe", "disposable", "encryption"];

/// A declared volume: which disk it is, what may be done to it, and where it goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default = "Volume::defaults", deny_unknown_fields, rename_all = "kebab-case")]
pub struct Volume {
    /// Written as the key `id`, `tag` or `local`.
    #[serde(flatten)]
    pub selector: Selector,
    /// Whether several local disks become one RAID 0.
    #[serde(skip_serializing_if = "Not::not")]
    pub stripe: bool,
    /// Whether its data may be lost, so that a disk which comes back empty is set up again.
    #[serde(skip_serializing_if = "Not::not")]
    pub disposable: bool,
    /// LUKS2, and where its key comes from. Without it, the filesystem is plain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<KeySource>,
    /// An existing partition, counted from 1. Without it, the whole disk is used.
    #[serde(deserialize_with = "values::read_partition")]
    pub partition: Option<u32>,
    /// Where the filesystem's root goes.
    #[serde(deserialize_with = "values::read_mount")]
    #[cfg_attr(test, schemars(with = "Option<crate::config::schema::AbsolutePath>"))]
    pub mount: Option<PathBuf>,
    /// Where subdirectories of the filesystem go, by their names.
    pub binds: BTreeMap<String, Bind>,
    /// The type that it must have. Without it, either will do, and a format makes ext4.
    pub filesystem: Option<Filesystem>,
    pub format: FormatPolicy,
    /// In octal, for the root of a filesystem that novanode makes.
    pub mode: Option<Mode>,
    /// As user:group, for the root of a filesystem that novanode makes.
    #[serde(deserialize_with = "field::parsed_if_set")]
    pub owner: Option<Owner>,
    /// The label of a filesystem that novanode makes.
    #[serde(deserialize_with = "values::read_label")]
    pub filesystem_label: Option<String>,
    /// Mount options. One item may hold several, between commas.
    #[serde(deserialize_with = "values::read_options")]
    #[cfg_attr(test, schemars(with = "Vec<crate::config::schema::MountOption>"))]
    pub options: Vec<String>,
    pub existing_data: ExistingData,
    /// What grows when the disk is extended.
    pub grow: Growth,
    /// How long a command waits for the disk to be attached.
    #[serde(deserialize_with = "field::parsed")]
    pub wait: Wait,
    /// The services that must not run without the volume, or `auto` for those that novanode works out.
    #[serde(deserialize_with = "values::read_services")]
    pub required_by: Vec<String>,
}

/// Where one subdirectory of a volume is mounted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Bind {
    /// Where the subdirectory is mounted.
    #[serde(deserialize_with = "values::read_bind_path")]
    #[cfg_attr(test, schemars(with = "crate::config::schema::AbsolutePath"))]
    pub path: PathBuf,
    /// For the subdirectory, if novanode makes it.
    pub mode: Option<Mode>,
    /// For the subdirectory, if novanode makes it.
    #[serde(default, deserialize_with = "field::parsed_if_set")]
    pub owner: Option<Owner>,
}

/// A filesystem that novanode can make, mount and grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_word::<Filesystem>)]
pub enum Filesystem {
    Ext4,
    Xfs,
}

/// When a disk may be formatted.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames, VariantArray,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_word::<FormatPolicy>)]
pub enum FormatPolicy {
    Never,
    /// If it has no signature, and no data where it is sampled.
    IfBlank,
    /// If it is blank, or is a local disk with Nova's own filesystem and no file in that.
    IfEmpty,
    /// If it has no signature, even if it holds raw data.
    IfNoSignature,
}

/// What to do about files that are already at a mount point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_word::<ExistingData>)]
pub enum ExistingData {
    /// Do not mount.
    Refuse,
    /// Copy them onto the volume first.
    Copy,
    /// Mount over them.
    Hide,
}

impl FormatPolicy {
    /// The policy that formats only what both would.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Never, _) | (_, Self::Never) => Self::Never,
            _ => Self::IfBlank,
        }
    }
}

impl Volume {
    /// The word in `required-by` for the units that novanode works out itself.
    pub const AUTO: &str = "auto";

    /// A volume with every other key at its default: neither formatted nor mounted.
    pub fn new(selector: Selector) -> Self {
        Self {
            selector,
            stripe: false,
            disposable: false,
            encryption: None,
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
            grow: Growth::Filesystem,
            wait: Wait::seconds(300),
            required_by: vec![Self::AUTO.into()],
        }
    }

    /// What serde takes absent keys from. It never takes the selector, which is flattened and so has to be given.
    fn defaults() -> Self {
        Self::new(Selector::Tag(Tag::PLACEHOLDER))
    }

    /// The keys that a volume may have in the config.
    pub(super) fn keys() -> Result<Vec<String>> {
        let mut keys = Vec::from(KEYS_ONLY_WHEN_ON.map(String::from));
        if let serde_json::Value::Object(fields) = serde_json::to_value(Self::defaults())? {
            keys.extend(fields.keys().cloned());
        }

        Ok(keys)
    }

    /// A copy with what the command line says in place of the config's `filesystem` and `format`.
    pub fn with_policy(&self, filesystem: Option<Filesystem>, format: Option<FormatPolicy>) -> Self {
        Self { filesystem: filesystem.or(self.filesystem), format: format.unwrap_or(self.format), ..self.clone() }
    }

    /// The filesystem of this name, if the volume may hold it.
    pub fn accepts(&self, kind: &str) -> Option<Filesystem> {
        let found: Filesystem = kind.parse().ok()?;

        match self.filesystem {
            Some(wanted) if wanted != found => None,
            _ => Some(found),
        }
    }

    /// The volume's ID, if the config gives the whole of it.
    pub fn claim(&self) -> Option<Claim> {
        let Selector::Id(id) = &self.selector else { return None };

        Some(Claim { id: id.full()?, from: Witness::Config })
    }

    /// Every mount point: `mount`, and then the binds.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let bind_paths = self.binds.values().map(|bind| &bind.path);

        self.mount.iter().chain(bind_paths).map(PathBuf::as_path)
    }

    /// Whether the volume has a mount point. Without one, it is declared only for its links.
    pub fn is_to_be_mounted(&self) -> bool {
        self.paths().next().is_some()
    }

    /// Whether one of this volume's mount points lies on `other`.
    pub fn is_inside(&self, other: &Self) -> bool {
        self.paths().any(|path| other.paths().any(|outer| is_below(path, outer)))
    }

    /// Whether both volumes claim one disk or one path.
    fn clashes_with(&self, other: &Self) -> bool {
        // By their bytes, for the reason that `is_below` gives.
        let is_theirs_too = |path: &Path| other.paths().any(|theirs| theirs.as_os_str() == path.as_os_str());

        roster::disk_claim(&self.selector) == roster::disk_claim(&other.selector) || self.paths().any(is_theirs_too)
    }
}

/// Whether a volume is among these, under its own name or as the same disk or path.
pub fn is_declared_in(volumes: &Volumes, name: &str, volume: &Volume) -> bool {
    volumes.contains_key(name) || volumes.values().any(|other| other.clashes_with(volume))
}

/// Whether `path` is strictly below `outer`.
///
/// It goes by their bytes, which is fast: mount points are in normal form, and every pair of them is compared.
fn is_below(path: &Path, outer: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    let outer = outer.as_os_str().as_encoded_bytes();

    path.get(outer.len()) == Some(&b'/') && path.starts_with(outer)
}
