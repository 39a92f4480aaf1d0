//! What follows a disk's event. udev can neither mount nor use the network, so it only starts a unit.
//!
//! That unit compares the disks with the plan, so it does not matter which event started it, or how often.

mod arrivals;
mod tags;

use crate::commands::boot::to_be_mounted;
use crate::config::{Config, Selector, Volume};
use crate::duration::Wait;
use crate::exit::Exit;
use crate::identity::{Overrides, Search};
use crate::services::start_held::release;
use crate::state::applied_config::ACTIVE;
use crate::storage::block::{Block, Serial};
use crate::storage::declared::{self, Caller};
use crate::storage::select::Names;
use crate::storage::status::Attempt;
use crate::sys::Host;
use crate::sys::systemd::Systemd;
use anyhow::Result;
use arrivals::Arrivals;

/// Whether the event is sure to need nothing done. Most are such, and Cinder CSI sends many.
pub fn is_routine(host: &Host, disk: &Block, action: &str) -> bool {
    action == "change" && !Arrivals::load(host).is_news(host, disk)
}

/// Runs under udev, so it reads even the plan only if the event may matter.
pub fn on_event(host: &Host, block: &Block, action: &str, sequence: &str) -> Result<()> {
    let disk = block.whole_disk(host);
    let is_news = action != "remove" && Arrivals::load(host).is_news(host, &disk);
    let concerns =
        |plan: Config| plan.volumes.iter().any(|(name, volume)| may_concern(host, &disk, action, name, volume));
    let is_due = is_news || action != "change" && ACTIVE.load(host)?.is_some_and(concerns);
    match is_due.then(|| Systemd::of(host)).flatten() {
        Some(systemd) => start(&systemd, sequence),
        None => Ok(()),
    }
}

/// A detach can end a tie between two disks. And a unit may have seen a disk before it could be opened, or before its
/// partitions came.
fn may_concern(host: &Host, disk: &Block, action: &str, name: &str, volume: &Volume) -> bool {
    let may_be_it = || match (&volume.selector, Serial::read(host, disk).id) {
        (Selector::Id(wanted), Some(shown)) => wanted.matches(&shown),
        _ => true,
    };
    match Attempt::load(host, name) {
        Some(attempt) if attempt.was_pulled(host) => true,
        Some(attempt) if attempt.is_still_attached(host) => false,
        _ => volume.is_to_be_mounted() && (action == "remove" || may_be_it()),
    }
}

/// For volumes that were attached before there was a plan, or an identity to ask for their tags with.
pub fn catch_up(host: &Host, systemd: &Systemd) -> Result<()> {
    let (arrivals, volumes) = (Arrivals::load(host), Names::gather(host, None).attached(host)?);
    if arrivals.tag_due_since.is_some() || volumes.iter().any(|volume| arrivals.is_news(host, &volume.disk.block)) {
        start(systemd, &format!("boot{}", std::process::id()))?;
    }
    Ok(())
}

/// An instance for each event, since a start is lost on a unit that is already running.
fn start(systemd: &Systemd, instance: &str) -> Result<()> {
    systemd.start(&format!("novanode-event@{instance}.service"))
}

pub fn handle(host: &Host) -> Result<()> {
    Arrivals::note(host)?;
    settle(host)?;
    tags::follow(host)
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
