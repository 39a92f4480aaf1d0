//! Where a kubelet has been told to keep its state, if not in /var/lib/kubelet.

use super::{Flags, UNIT};
use crate::formats::unit_file::Service;
use crate::sys::Host;
use anyhow::Result;
use std::path::PathBuf;

/// Each `--root-dir` that a kubelet on this node is configured with. Cinder CSI's records are below it.
pub fn root_dirs(host: &Host) -> Result<Vec<PathBuf>> {
    let Some(service) = Service::load(host, UNIT)? else { return Ok(Vec::new()) };
    let flags = Flags(service.command(&service.environment_with(host, "", "")?));

    Ok(flags.get("root-dir").map(PathBuf::from).into_iter().collect())
}
