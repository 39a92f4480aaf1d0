//! Finds and parses every cloud.conf on the node, whoever wrote it.

use super::kubelet::Kubelet;
use super::or_note_gap;
use crate::config::Config;
use crate::formats::gcfg::{self, Parsed};
use crate::sys::Host;
use anyhow::{Context, Result};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where the manuals, the Cinder CSI chart, Magnum, kOps and kubespray put it.
const USUAL_PATHS: [&str; 6] = [
    "/etc/kubernetes/cloud.conf",
    "/etc/config/cloud.conf",
    "/etc/kubernetes/cloud-config",
    "/etc/kubernetes/cloud.config",
    "/etc/kubernetes/cloud_config",
    "/etc/kubernetes/cloud-config-occm",
];
/// The mode bit that lets everyone read a file.
const OTHERS_READ: u32 = 0o004;
/// The mode bit that lets everyone pass through a directory.
const OTHERS_SEARCH: u32 = 0o001;

/// One cloud.conf.
pub struct CloudConf {
    /// Where it is, with links followed.
    pub path: PathBuf,
    /// Whether every user of the node can read it.
    pub is_world_readable: bool,
    pub parsed: Parsed,
}

/// Reads each one that exists. One that cannot be read is a gap.
pub fn read_all(host: &Host, config: &Config, kubelet: &Kubelet, gaps: &mut Vec<String>) -> Vec<CloudConf> {
    let mut confs = Vec::new();
    for path in candidates(host, config, kubelet) {
        if let Some(conf) = or_note_gap(read(host, path), gaps).flatten() {
            log::debug!("found a cloud.conf at {}", conf.path.display());
            confs.push(conf);
        }
    }
    confs
}

/// The paths to look at, each file once: those in novanode's config, then the kubelet's, then the usual ones.
fn candidates(host: &Host, config: &Config, kubelet: &Kubelet) -> Vec<PathBuf> {
    let mut named = config.cloud_config.paths.clone();
    if let Some(path) = kubelet.flag("cloud-config") {
        named.push(path.into());
    }
    named.extend(USUAL_PATHS.map(PathBuf::from));

    let mut paths = Vec::new();
    for path in named {
        let path = host.resolve(path);
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// Reads one. None if there is no such file.
fn read(host: &Host, path: PathBuf) -> Result<Option<CloudConf>> {
    let Some(bytes) = host.read(&path)? else {
        return Ok(None);
    };

    let parsed = gcfg::parse(&bytes).with_context(|| path.display().to_string())?;
    let is_world_readable = is_world_readable(host, &path);
    Ok(Some(CloudConf { path, is_world_readable, parsed }))
}

/// Whether everyone may read the file, and pass through each directory between `/` and it.
fn is_world_readable(host: &Host, path: &Path) -> bool {
    let mut directories = path.ancestors().skip(1).filter(|dir| dir.parent().is_some());
    has_mode_bit(host, path, OTHERS_READ) && directories.all(|dir| has_mode_bit(host, dir, OTHERS_SEARCH))
}

fn has_mode_bit(host: &Host, path: &Path, bit: u32) -> bool {
    host.path(path).metadata().is_ok_and(|metadata| metadata.mode() & bit != 0)
}
