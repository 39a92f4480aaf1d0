//! novanode-ready.target: the node has its identity and its node IP, and every declared volume is in place.

use super::snapshot::Snapshot;
use crate::duration::Wait;
use crate::formats::unit_file::Service;
use crate::progress::Progress;
use crate::reason::Obstacle;
use crate::state::catalog::READY_FLAG;
use crate::state::lock::with_files;
use crate::sys::Host;
use anyhow::Result;
use std::time::Duration;

const READY_TARGET: &str = "novanode-ready.target";

/// Returns once the node is ready, however long that takes.
pub fn wait(host: &Host) -> Result<()> {
    let mut progress = Progress::start("waiting until the node is ready", Wait::FOREVER);

    while let Some(missing) = update_flag(host)? {
        progress.waiting(missing);
        host.sleep(Duration::from_millis(500));
    }
    Ok(())
}

/// Starts the target if the node has just become ready.
pub fn announce(host: &Host) -> Result<()> {
    let was_ready = host.exists(READY_FLAG);

    if update_flag(host)?.is_none() && !was_ready { start_target(host) } else { Ok(()) }
}

/// For a node that is ready.
pub fn start_target(host: &Host) -> Result<()> {
    match host.systemd() {
        Some(systemd) if Service::is_installed(host, READY_TARGET) => systemd.start(READY_TARGET),
        _ => Ok(()),
    }
}

/// Makes the flag say whether the node is ready, and returns what is still missing.
fn update_flag(host: &Host) -> Result<Option<Obstacle>> {
    // No lock is held while the node is looked at. So after a change it is looked at again, in case that was stale.
    loop {
        let snapshot = Snapshot::take(host)?;
        let missing = snapshot.first_missing()?;

        // Whatever starts on the flag may read node.env.
        snapshot.publish_node_ip()?;
        let has_changed = with_files(host, |writer| match missing {
            None => writer.write(READY_FLAG, ""),
            Some(_) => writer.remove(READY_FLAG),
        })?;

        if !has_changed {
            return Ok(missing);
        }
    }
}
