//! Finds and checks what the user or the installer has set for the kubelet. We never override it.

use super::BANNER;
use super::credentials::Membership;
use super::flags::Flags;
use super::proposal::Wanted;
use crate::exit::stop;
use crate::formats::yaml;
use crate::sys::Host;
use crate::sys::file_set::FileSet;
use crate::text::quoted;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// How many levels of directories below `--config-dir` are read.
const DEEPEST_CONFIG_DIR: usize = 8;

/// A value, and where it was set.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// None if it is not known until the unit starts, as with `$(command)` in a script.
    pub value: Option<String>,
    /// The file, variable or unit, as words for a message.
    pub origin: String,
}

/// The settings that novanode would otherwise add, as far as somebody else has set them.
#[derive(Debug, Default)]
pub struct UserSettings {
    pub provider_id: Option<Setting>,
    pub cloud_provider: Option<String>,
    pub has_node_ip: bool,
}

impl UserSettings {
    /// Finds the settings in the kubelet's own order: flags win over `--config-dir`, and that over `--config`.
    ///
    /// `flag_origin` says where a `--provider-id` in `flags` comes from. `default_dir` is a directory of drop-ins that
    /// counts although the flags do not name it.
    pub fn find(host: &Host, flags: &Flags, flag_origin: &str, default_dir: Option<&Path>) -> Result<Self> {
        let mut provider_id = None;

        let mut file_set = FileSet::new(host);
        for file in config_files(host, flags, default_dir)? {
            let text = file_set.read_text(&file)?;
            let is_ours = text.starts_with(BANNER);

            if !is_ours && let Some(value) = provider_id_in(&text) {
                provider_id = Some(Setting { value: Some(value), origin: file.display().to_string() });
            }
        }

        let value = flags.get("provider-id").map(String::from);
        if value.is_some() || flags.is_unknown("provider-id") {
            provider_id = Some(Setting { value, origin: flag_origin.into() });
        }

        Ok(Self {
            provider_id,
            cloud_provider: flags.get("cloud-provider").map(String::from),
            has_node_ip: flags.get("node-ip").is_some() || flags.is_unknown("node-ip"),
        })
    }

    /// Compares the settings with what we want, and returns the warnings.
    ///
    /// The error is `Refused` if the provider ID is wrong and can still be kept out of the cluster.
    pub fn check(&self, wanted: &Wanted, unit: &str, membership: Membership) -> Result<Vec<String>> {
        let mut warnings = Vec::new();

        if wanted.external_cloud_provider()
            && let Some(provider) = &self.cloud_provider
            && provider != "external"
        {
            warnings.push(format!(
                "{unit} keeps your --cloud-provider={}; the OpenStack cloud controller needs external",
                quoted(provider)
            ));
        }

        if let Some(Setting { value: Some(id), origin }) = &self.provider_id
            && *id != wanted.provider_id
        {
            warnings.push(check_different_id(id, origin, wanted, unit, membership)?);
        }

        Ok(warnings)
    }
}

/// Returns the warning about a provider ID that differs from ours, or fails if the unit must be held for it.
fn check_different_id(id: &str, origin: &str, wanted: &Wanted, unit: &str, membership: Membership) -> Result<String> {
    let difference =
        format!("{origin} sets the provider ID {}, but this instance is {}", quoted(id), wanted.provider_id);

    if names_this_instance(id, wanted) {
        return Ok(format!("{difference}\nboth name this server, so yours is used; node.env has the other form"));
    }
    if membership.has_joined() {
        return Ok(format!(
            "{difference}\nthe node has joined, so {unit} is not held; \
             to change a Node's ID, delete the Node and join again"
        ));
    }
    stop!(
        Refused,
        "holding {unit}: {difference}\na Node's provider ID cannot be changed once set; correct or remove yours"
    )
}

/// Whether the cloud controller would find this instance by that ID.
fn names_this_instance(provider_id: &str, wanted: &Wanted) -> bool {
    let without_scheme = provider_id.strip_prefix("openstack://").unwrap_or(provider_id);
    let Some((region, uuid)) = without_scheme.split_once('/') else { return false };

    let region_fits = match &wanted.config.region {
        Some(our_region) => region.is_empty() || region == our_region,
        None => true,
    };
    region_fits && wanted.identity.instance.uuid.is_written_as(uuid)
}

/// The kubelet's config files, in the order in which they apply.
pub fn config_files(host: &Host, flags: &Flags, default_dir: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();

    if let Some(file) = flags.get("config") {
        files.push(PathBuf::from(file));
    }
    if let Some(dir) = default_dir {
        collect_drop_ins(host, dir, 0, &mut files)?;
    }
    if let Some(dir) = flags.get("config-dir") {
        collect_drop_ins(host, Path::new(dir), 0, &mut files)?;
    }

    Ok(files)
}

/// Adds the `.conf` files in and below `dir` to `files`. A symlink to a directory is not followed.
fn collect_drop_ins(host: &Host, dir: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    for name in host.list(dir)? {
        let path = dir.join(&name);
        let is_dir = host.entry(&path).symlink_metadata().is_ok_and(|entry| entry.is_dir());

        if is_dir && depth < DEEPEST_CONFIG_DIR {
            collect_drop_ins(host, &path, depth + 1, files)?;
        } else if !is_dir && name.ends_with(".conf") {
            files.push(path);
        }
    }
    Ok(())
}

/// The provider ID in a KubeletConfiguration. None too if the text is not YAML, which the kubelet will report itself.
fn provider_id_in(text: &str) -> Option<String> {
    let document = yaml::parse_forgiving("", text.as_bytes()).ok()?;
    let id = document.get("providerID")?.text().ok()?;

    if id.is_empty() { None } else { Some(id.to_owned()) }
}
