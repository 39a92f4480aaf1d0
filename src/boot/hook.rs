//! What follows a disk's event. udev can neither mount nor use the network, so it only starts a unit.
//!
//! That unit compares the disks with the plan, so it does not matter which event started it, or how often.

use super::to_be_mounted;
use crate::config::{Config, Selector, Source};
use crate::disk::Block;
use crate::duration::{Wait, uptime};
use crate::exit::Exit;
use crate::gate::release::release;
use crate::host::Host;
use crate::host::lock::Lock;
use crate::host::state::StateFile;
use crate::host::systemd::Systemd;
use crate::host::write::Writer;
use crate::identity::{CURRENT, Overrides, Search};
use crate::names::tags::Tags;
use crate::names::{Names, links};
use crate::plan::ACTIVE;
use crate::volume::attempt::Attempt;
use crate::volume::declared::{self, Caller};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const ARRIVALS: StateFile<Arrivals> = StateFile::new("/run/novanode/arrivals.json");
/// Nova saves a tag after the attach and caches its answer for 15 s, in each of its workers.
const TAG_DELAY: f64 = 35.0;
/// While a declared tag is missing. Operators do raise the cache time.
const LONG_TAG_DELAY: f64 = 300.0;

#[derive(Default, Serialize, Deserialize)]
struct Arrivals {
    seen: Vec<u64>,
    /// Seconds of uptime when a volume last came whose tag may be still to come, until that is settled.
    tag_due_since: Option<f64>,
}

/// Whether a `change` event of this disk is sure to need nothing done. Most are such, and Cinder CSI sends many.
pub fn is_routine(host: &Host, disk: &Block) -> bool {
    !is_new(host, disk) && !Attempt::all(host).any(|attempt| attempt.was_pulled(host) || attempt.was_resized(host))
}

fn is_new(host: &Host, disk: &Block) -> bool {
    disk.arrival(host).is_some_and(|arrival| !ARRIVALS.load_or_warn(host).unwrap_or_default().seen.contains(&arrival))
}

/// Runs under udev, so it reads even the plan only if the event may matter.
pub fn on_event(host: &Host, block: &Block, action: &str, sequence: &str) -> Result<()> {
    let disk = block.whole_disk(host);
    // A detach can end a tie between two disks, and a partition comes after its disk.
    let (is_detach, is_partition) = (action == "remove", action == "add" && disk != *block);
    if !is_detach && !is_partition && is_routine(host, &disk) {
        return Ok(());
    }
    let Some(config) = ACTIVE.load(host)? else { return Ok(()) };
    let needs_attention = |(name, volume): (&String, &crate::config::Volume)| match Attempt::load(host, name) {
        Some(attempt) => attempt.was_pulled(host) || volume.grow && attempt.was_resized(host),
        None => volume.is_to_be_mounted() && (is_detach || is_partition && volume.partition.is_some()),
    };
    match Systemd::of(host) {
        Some(systemd) if is_new(host, &disk) || config.volumes.iter().any(needs_attention) => start(&systemd, sequence),
        _ => Ok(()),
    }
}

/// For volumes that were attached before there was a plan, or an identity to ask for their tags with.
pub fn catch_up(host: &Host, systemd: &Systemd) -> Result<()> {
    let arrivals = ARRIVALS.load_or_warn(host).unwrap_or_default();
    let is_unseen = |volume: &crate::names::Attached| {
        volume.disk.block.arrival(host).is_some_and(|arrival| !arrivals.seen.contains(&arrival))
    };
    if arrivals.tag_due_since.is_some() || Names::gather(host, None).attached(host)?.iter().any(is_unseen) {
        start(systemd, &format!("boot{}", std::process::id()))?;
    }
    Ok(())
}

/// An instance for each event, since a start is lost on a unit that is already running.
fn start(systemd: &Systemd, instance: &str) -> Result<()> {
    systemd.start(&format!("novanode-event@{instance}.service"))
}

pub fn handle(host: &Host) -> Result<()> {
    note_arrivals(host)?;
    settle(host)?;
    // One instance follows the tags for all. It looks again after letting go, for an arrival in between.
    while is_tag_due(host) {
        let Some(_follower) = Lock::if_free(host, "tag-follower")? else { break };
        follow_tags(host)?;
    }
    Ok(())
}

fn is_tag_due(host: &Host) -> bool {
    host.exists(CURRENT.path) && ARRIVALS.load_or_warn(host).is_some_and(|arrivals| arrivals.tag_due_since.is_some())
}

fn note_arrivals(host: &Host) -> Result<()> {
    let (_lock, mut writer) = Writer::locked(host, false)?;
    let mut arrivals = ARRIVALS.load_or_warn(host).unwrap_or_default();
    let volumes = Names::gather(host, None).attached(host)?.into_iter().map(|volume| volume.disk.block);
    let present: Vec<u64> = volumes.filter(|disk| disk.size(host) > 0).filter_map(|disk| disk.arrival(host)).collect();
    if present.iter().any(|arrival| !arrivals.seen.contains(arrival)) {
        arrivals.tag_due_since = Some(uptime());
    }
    ARRIVALS.save(&mut writer, &Arrivals { seen: present, ..arrivals }).map(drop)
}

/// Mounts what has not been tried since it arrived, grows what was extended, and clears up what was pulled.
pub fn settle(host: &Host) -> Result<()> {
    let Some(config) = ACTIVE.load(host)? else { return Ok(()) };
    let (search, on_mount) = (Search::new(&config.identity, &Overrides::default()), || release(host));
    let run = declared::Run { wait: Some(Wait::NONE), ..declared::Run::new(host, Caller::Hook, &search, &on_mount) };
    for (name, result) in run.all(&config, &to_be_mounted(&config)) {
        match result {
            Ok(done) => {
                if done.changed {
                    log::info!("volume {name}: {}", done.message);
                }
                done.warnings.iter().for_each(|warning| log::warn!("{warning}"));
            }
            Err(error) if Exit::of(&error) == Exit::NotYet => log::debug!("{error:#}"),
            Err(error) => log::error!("{error:#}"),
        }
    }
    release(host);
    Ok(())
}

/// Asks the service until an answer is recent enough to know of the last volume that came.
fn follow_tags(host: &Host) -> Result<()> {
    loop {
        let (Some(config), Some(since)) =
            (ACTIVE.load(host)?, ARRIVALS.load_or_warn(host).and_then(|arrivals| arrivals.tag_due_since))
        else {
            return settle_tags(host, None);
        };
        if !config.identity.sources.contains(&Source::MetadataService) {
            return settle_tags(host, Some(since));
        }
        let before = Tags::load(host);
        let asked = Tags::refresh(host, &Search::new(&config.identity, &Overrides::default()))?;
        let outdated = {
            let (_lock, mut writer) = Writer::locked(host, false)?;
            links::refresh(&mut writer, Names::gather(host, Some(&config)), None)?
        };
        if Tags::load(host) != before || !outdated.is_empty() {
            settle(host)?;
        }
        let is_awaited = awaits_a_tag(host, &config);
        let delay = if is_awaited { LONG_TAG_DELAY } else { TAG_DELAY };
        // A declared volume outwaits an outage of any length. A mere link does not.
        if asked.answered_at.is_some_and(|at| at >= since + delay) || !is_awaited && uptime() >= since + 3.0 * TAG_DELAY
        {
            return settle_tags(host, Some(since));
        }
        std::thread::sleep(Duration::from_secs(if is_awaited && uptime() < since + 2.0 * TAG_DELAY { 6 } else { 18 }));
    }
}

fn awaits_a_tag(host: &Host, config: &Config) -> bool {
    let is_unplaced = |name: &str| Attempt::load(host, name).is_none_or(|attempt| !attempt.is_still_attached(host));
    to_be_mounted(config)
        .into_iter()
        .any(|name| matches!(config.volumes[name].selector, Selector::Tag(_)) && is_unplaced(name))
}

/// Unless another volume has come since `since`.
fn settle_tags(host: &Host, since: Option<f64>) -> Result<()> {
    let (_lock, mut writer) = Writer::locked(host, false)?;
    let mut arrivals = ARRIVALS.load_or_warn(host).unwrap_or_default();
    arrivals.tag_due_since.take_if(|due| since.is_none_or(|since| *due <= since));
    ARRIVALS.save(&mut writer, &arrivals).map(drop)
}
