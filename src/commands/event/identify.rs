//! The two jobs that keep the links under /dev/disk/openstack: udev's helper, and the unit that learns whole IDs.

use super::{Action, is_routine};
use crate::commands::Context;
use crate::config;
use crate::exit::stop;
use crate::state::catalog::WATCH_LINK;
use crate::step_report::log_if_failed;
use crate::storage::block::probe::Labels;
use crate::storage::block::{Block, VolumeId};
use crate::storage::select::tags::Tags;
use crate::storage::select::{csi, links};
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::time::Duration;

const MOST_ROUNDS: u32 = 20;

/// The properties that udev imports for a device. `before` is the ID that it had, `labels` those of what it holds, and
/// `action` the event, if any.
pub fn properties(
    context: &Context,
    block: &Block,
    before: Option<VolumeId>,
    labels: &Labels,
    action: Option<Action>,
) -> Result<Vec<(&'static str, String)>> {
    let host = &context.host.under_udev();
    if !host.exists(block.sys()) {
        stop!(NotYet, "there is no device at {}", block.sys().display());
    }

    let written = |shown: &VolumeId| config::written_ids(host, context.config_file.as_deref(), shown);
    let mut properties = links::properties(host, block, before, written);

    if properties.is_empty() {
        return Ok(links::local_properties(host, block, labels));
    }

    // This spares the rules a second process.
    if action.is_some_and(|action| is_routine(host, block, action)) {
        properties.push((".NOVANODE_ROUTINE", "1".into()));
    }
    Ok(properties)
}

/// What novanode-links.service runs. What woke it may be a directory whose file is still to come, and systemd does not
/// watch while it runs. So it ends only after a look that finds nothing new.
pub fn relink(context: &Context) -> Result<()> {
    let host = &context.host;
    if host.is_live() {
        log_if_failed(Writer::new(host, RunMode::Act).link(WATCH_LINK, "/var/lib"));
    }

    for round in 0..MOST_ROUNDS {
        log_if_failed(csi::note_root_dirs(host));
        let mut writer = Writer::new(host, RunMode::Act);
        links::refresh(&mut writer, context.config().ok().as_ref(), Tags::load(host), None)?;

        if round > 0 && writer.changes.is_empty() {
            break;
        }
        host.sleep(Duration::from_secs(1));
    }
    Ok(())
}
