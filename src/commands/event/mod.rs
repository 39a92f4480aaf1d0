//! What follows a disk's event. udev can neither mount nor use the network, so it only starts a unit.
//!
//! That unit compares the disks with the applied config, so it does not matter which event or timer started it, or
//! how often.

mod arrivals;
pub mod identify;
mod tags;

use super::volume::lifecycle::Lifecycle;
use super::volume::pulled;
use crate::config::{Selector, Volume};
use crate::duration::Wait;
use crate::exit::Exit;
use crate::identity::{Overrides, Search};
use crate::services::own_units;
use crate::services::start_held::start_what_may_run;
use crate::state::applied_config;
use crate::step_report::log_if_failed;
use crate::storage::block::{Block, Serial};
use crate::storage::select::VolumeResolver;
use crate::storage::status::{Assessment, Caller, NextStep};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use anyhow::Result;
use arrivals::Arrivals;

/// udev's word for what happened to a device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Change,
    Remove,
    /// An attach, or anything else that may mean one.
    Add,
}

impl Action {
    pub fn parse(word: &str) -> Self {
        match word {
            "change" => Self::Change,
            "remove" => Self::Remove,
            _ => Self::Add,
        }
    }
}

/// Whether the event is sure to need nothing done. Most are such, and Cinder CSI sends many.
fn is_routine(host: &Host, disk: &Block, action: Action) -> bool {
    action == Action::Change && !Arrivals::load(host).is_news(host, disk)
}

/// Starts a unit for an event, if that may matter. It runs under udev, so it reads as little as it can.
pub fn on_event(host: &Host, block: &Block, action: Action, sequence: u64) -> Result<()> {
    let host = &host.under_udev();
    let disk = block.whole_disk(host);
    let is_news = action != Action::Remove && Arrivals::load(host).is_news(host, &disk);

    if is_news || action != Action::Change && concerns_a_volume(host, &disk, action)? {
        own_units::start_event_unit(host, &sequence.to_string())?;
    }
    Ok(())
}

fn concerns_a_volume(host: &Host, disk: &Block, action: Action) -> Result<bool> {
    // Only a unit may look at the volumes then.
    if host.is_confined() {
        return Ok(true);
    }

    let Some(applied) = applied_config::in_force(host)? else { return Ok(false) };
    let volumes = &applied.config.volumes;
    let mounts = Mounts::read(host)?;
    let mut concerns_any = false;

    for name in applied.config.volumes_to_mount() {
        match Assessment::of(host, &mounts, name, &volumes[name]).next_step(Caller::Event) {
            NextStep::ClearPulled => {
                // systemd hears of the pull only after this, and may then stop the services before our unit sees them.
                log_if_failed(pulled::hold_its_services(host, volumes, name));
                concerns_any = true;
            }
            // A detach can end a tie between two disks. And a unit may have seen a disk before it could be opened, or
            // before its partitions came.
            NextStep::Try(_) => {
                concerns_any = concerns_any || action == Action::Remove || may_be(host, disk, &volumes[name])
            }
            NextStep::Grow | NextStep::Leave => {}
        }
    }
    Ok(concerns_any)
}

/// False only where the disk's serial says that it is another volume.
fn may_be(host: &Host, disk: &Block, volume: &Volume) -> bool {
    match (&volume.selector, Serial::read(host, disk).id) {
        (Selector::Id(wanted), Some(shown)) => wanted.matches(&shown),
        _ => true,
    }
}

/// Starts a unit for volumes that were attached before there was a config, or an identity to ask for their tags with.
pub fn catch_up(host: &Host) -> Result<()> {
    let arrivals = Arrivals::load(host);
    let volumes = VolumeResolver::gather(host, None).attached(host)?;

    if arrivals.tag_due_since.is_some() || volumes.iter().any(|volume| arrivals.is_news(host, &volume.disk.block)) {
        own_units::start_event_unit(host, &format!("boot{}", std::process::id()))?;
    }
    Ok(())
}

/// What novanode-event@.service runs.
pub fn handle(host: &Host) -> Result<()> {
    // A failure here must not keep a volume from being mounted or cleared up.
    log_if_failed(Arrivals::note(host));
    settle(host)?;

    tags::follow(host)
}

/// Takes every declared volume one step on: it mounts what has arrived, tries again what is due, grows what was
/// extended, and clears up what was pulled.
pub fn settle(host: &Host) -> Result<()> {
    let Some(applied) = applied_config::in_force(host)? else { return Ok(()) };
    let config = &applied.config;
    let search = Search::new(&config.identity, &Overrides::default());
    let lifecycle = Lifecycle { wait: Some(Wait::NONE), ..Lifecycle::new(host, Caller::Event, &search) };

    for (name, result) in lifecycle.advance_all(config, &config.volumes_to_mount()) {
        match result {
            Ok(report) => {
                if report.changed {
                    log::info!("volume {name}: {}", report.message);
                }
                report.log_warnings();
            }
            Err(error) if Exit::of(&error) == Exit::NotYet => log::debug!("{error:#}"),
            Err(error) => log::error!("{error:#}"),
        }
    }

    start_what_may_run(host);
    Ok(())
}
