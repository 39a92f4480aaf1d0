//! What the user or the installer has set, which is never overridden.

use super::flags::Flags;
use super::{BANNER, Wanted};
use crate::exit::stop;
use crate::formats::yaml;
use crate::sys::Host;
use crate::sys::file_set::FileSet;
use crate::text::quoted;
use anyhow::Result;
use std::path::{Path, PathBuf};

const DEEPEST_CONFIG_DIR: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: String,
    pub origin: String,
}

#[derive(Debug, Default)]
pub struct Theirs {
    pub provider_id: Option<Setting>,
    pub cloud_provider: Option<String>,
}

impl Theirs {
    /// In the kubelet's own order: flags over `--config-dir` over `--config`.
    pub fn find(host: &Host, flags: &Flags, flag_origin: &str, default_dir: Option<&Path>) -> Result<Self> {
        let mut files: Vec<PathBuf> = flags.get("config").map(PathBuf::from).into_iter().collect();
        for dir in default_dir.into_iter().chain(flags.get("config-dir").map(Path::new)) {
            collect_drop_ins(host, dir, 0, &mut files)?;
        }
        let (mut provider_id, mut set) = (None, FileSet::new(host));
        for file in files {
            let text = Some(set.read_text(&file)?).filter(|text| !text.starts_with(BANNER)).unwrap_or_default();
            provider_id =
                configured_id(&text).map(|value| Setting { value, origin: file.display().to_string() }).or(provider_id);
        }
        Ok(Self {
            provider_id: flags
                .get("provider-id")
                .map(|value| Setting { value: value.into(), origin: flag_origin.into() })
                .or(provider_id),
            cloud_provider: flags.get("cloud-provider").map(Into::into),
        })
    }

    /// Warnings, or a refusal while a wrong ID can still be kept out of the cluster.
    pub(super) fn judge(&self, wanted: &Wanted, unit: &str, has_joined: bool) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if let Some(other) = self
            .cloud_provider
            .as_ref()
            .filter(|other| wanted.config.kubelet.external_cloud_provider && *other != "external")
        {
            warnings.push(format!(
                "{unit} keeps your --cloud-provider={}; the OpenStack cloud controller needs external",
                quoted(other)
            ));
        }
        if let Some(Setting { value, origin }) =
            self.provider_id.as_ref().filter(|theirs| theirs.value != wanted.provider_id)
        {
            let both =
                format!("{origin} sets the provider ID {}, but this instance is {}", quoted(value), wanted.provider_id);
            let consequence = if agrees(value, wanted) {
                "both name this server, so yours is used; node.env has the other form".into()
            } else if has_joined {
                format!(
                    "the node has joined, so {unit} is not held; to change a Node's ID, delete the Node and join again"
                )
            } else {
                stop!(
                    Refused,
                    "holding {unit}: {both}\na Node's provider ID cannot be changed once set; correct or remove yours"
                )
            };
            warnings.push(format!("{both}\n{consequence}"));
        }
        Ok(warnings)
    }
}

/// Whether the cloud controller would find this instance by that ID.
fn agrees(theirs: &str, wanted: &Wanted) -> bool {
    let Some((region, uuid)) = theirs.strip_prefix("openstack://").unwrap_or(theirs).split_once('/') else {
        return false;
    };
    let region_fits = region.is_empty() || wanted.config.region.as_ref().is_none_or(|ours| ours == region);
    region_fits && uuid.eq_ignore_ascii_case(wanted.identity.instance.uuid.as_str())
}

fn collect_drop_ins(host: &Host, dir: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    for path in host.list(dir)?.into_iter().map(|name| dir.join(name)) {
        if host.entry(&path).symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
            if depth < DEEPEST_CONFIG_DIR {
                collect_drop_ins(host, &path, depth + 1, files)?;
            }
        } else if path.to_string_lossy().ends_with(".conf") {
            files.push(path);
        }
    }
    Ok(())
}

/// None too if the file is not YAML, which the kubelet will report itself.
fn configured_id(text: &str) -> Option<String> {
    let document = yaml::parse_forgiving("", text.as_bytes()).ok()?;
    Some(document.get("providerID")?.text().ok()?.to_owned()).filter(|id| !id.is_empty())
}
