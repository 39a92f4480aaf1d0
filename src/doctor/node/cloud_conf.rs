//! Every cloud.conf on the node, whoever wrote it.

use super::kubelet::Kubelet;
use super::or_gap;
use crate::config::Config;
use crate::formats::gcfg::{self, Parsed};
use crate::sys::Host;
use anyhow::Context;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where the manuals, the Cinder CSI chart, Magnum, kOps and kubespray put it.
const USUAL_PATHS: [&str; 5] = [
    "/etc/kubernetes/cloud.conf",
    "/etc/config/cloud.conf",
    "/etc/kubernetes/cloud-config",
    "/etc/kubernetes/cloud.config",
    "/etc/kubernetes/cloud_config",
];

pub struct CloudConf {
    pub path: PathBuf,
    pub is_world_readable: bool,
    pub parsed: Parsed,
}

pub fn read_all(host: &Host, config: &Config, kubelet: &Kubelet, gaps: &mut Vec<String>) -> Vec<CloudConf> {
    let others = kubelet.flag("cloud-config").into_iter().chain(USUAL_PATHS).map(PathBuf::from);
    let mut paths: Vec<PathBuf> = Vec::new();
    for path in config.cloud_config.paths.iter().cloned().chain(others).map(|path| host.resolve(path)) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    let read = |path: PathBuf| {
        let bytes = or_gap(host.read(&path), gaps)??;
        let parsed = or_gap(gcfg::parse(&bytes).with_context(|| path.display().to_string()), gaps)?;
        let others_may = |path: &Path, bit: u32| host.path(path).metadata().is_ok_and(|file| file.mode() & bit != 0);
        let mut parents = path.ancestors().skip(1).filter(|dir| dir.parent().is_some());
        let is_world_readable = others_may(&path, 0o004) && parents.all(|dir| others_may(dir, 0o001));
        Some(CloudConf { path, is_world_readable, parsed })
    };
    paths.into_iter().filter_map(read).collect()
}
