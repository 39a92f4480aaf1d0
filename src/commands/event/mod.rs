//! What follows a disk's event. udev can neither mount nor use the network, so it only starts a unit.
//!
//! That unit compares the disks with the applied config, so it does not matter which event or timer started it, or
//! how often.

mod arrivals;
pub mod identify;
mod tags;

use super::volume::lifecycle::Lifecycle;
use super::volume::{pulled, root, rounds};
use crate::config::{Selector, Volume};
use crate::duration::Wait;
use crate::exit::Exit;
use crate::identity::{CURRENT, Overrides, Search};
use crate::reason::{Obstacle, Reason};
use crate::services::snapshot::Snapshot;
use crate::services::start_held::start_what_may_run;
use crate::services::{event_units, own_units};
use crate::state::applied_config;
use crate::step_report::log_if_failed;
use crate::storage::block::{Block, Serial};
use crate::storage::select::VolumeResolver;
use crate::storage::select::tags::Tags;
use crate::storage::status::{Assessment, Caller, NextStep};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::RunMode;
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
    action == Action::Change && !Arrivals::is_news_on_record(host, disk)
}

/// Starts a unit for an event, if that may matter. It runs under udev, so it reads as little as it can.
pub fn on_event(host: &Host, block: &Block, action: Action, sequence: u64) -> Result<()> {
    let host = &host.under_udev();
    let disk = block.whole_disk(host);
    let may_be_volume = |serial: Serial| serial.id.is_some() || serial.unproven_ids().next().is_some();
    // A change comes here only for a volume. A local disk matters only to a volume that waits or was pulled.
    let is_news = action != Action::Remove
        && Arrivals::is_news_on_record(host, &disk)
        && (action == Action::Change || may_be_volume(Serial::read(host, &disk)));

    if is_news || action != Action::Change && concerns_a_volume(host, &disk, action)? {
        event_units::start(host, &sequence.to_string())?;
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
    log_if_failed(event_units::name_the_first(host));
    let arrivals = Arrivals::load(host);
    let volumes = VolumeResolver::gather(host, None).attached(host)?;

    if arrivals.tag_due_since.is_some()
        || has_waited_for_the_identity(host)?
        || volumes.iter().any(|volume| arrivals.is_news(host, &volume.disk.block))
    {
        event_units::start(host, &format!("boot{}", std::process::id()))?;
    }
    Ok(())
}

/// Whether a volume gave up before the identity came, which a local disk needs, and which no disk event announces.
fn has_waited_for_the_identity(host: &Host) -> Result<bool> {
    let Some(applied) = applied_config::in_force(host)?.filter(|_| CURRENT.exists(host)) else { return Ok(false) };
    let mounts = Mounts::read(host)?;
    let tags = Tags::load(host);

    Ok(applied.config.volumes.iter().any(|(name, volume)| {
        let reason = Assessment::of(host, &mounts, name, volume).obstacle().map(|obstacle| obstacle.reason);
        tags.is_local(&volume.selector) && matches!(reason, Some(Reason::IdentityUnknown | Reason::TagUnknown))
    }))
}

/// What novanode-event@.service runs.
pub fn handle(host: &Host) -> Result<()> {
    // No failure of these three may keep a volume from being mounted or cleared up.
    let slot = event_units::wait_for_a_slot(host).inspect_err(|error| log::warn!("{error:#}"));
    log_if_failed(event_units::name_the_next(host));
    log_if_failed(Arrivals::note(host));

    settle(host)?;
    log_if_failed(grow_root(host));
    drop(slot);

    tags::follow(host)
}

/// Grows the root filesystem if the config wants that, and looks again at the next full minute after an error that may pass.
fn grow_root(host: &Host) -> Result<()> {
    if !applied_config::in_force(host)?.is_some_and(|applied| applied.config.grow_root) {
        return Ok(());
    }

    match root::grow(host, RunMode::Act) {
        Ok(report) if report.changed => log::info!("{}", report.message),
        Ok(_) => {}
        Err(error) => {
            log::warn!("{error:#}");
            if Obstacle::of(&error).reason.passes_unannounced() {
                own_units::look_again_at(host, (host.uptime().as_secs() + 1).next_multiple_of(60))?;
            }
        }
    }
    Ok(())
}

/// Takes every declared volume one step on: it mounts what has arrived, tries again what is due, grows what was
/// extended, and clears up what was pulled.
pub fn settle(host: &Host) -> Result<()> {
    let Some(applied) = applied_config::in_force(host)? else { return Ok(()) };
    let config = &applied.config;
    let search = Search::new(&config.identity, &Overrides::default());
    let lifecycle = Lifecycle { wait: Some(Wait::NONE), ..Lifecycle::new(host, Caller::Event, &search) };

    for (name, result) in rounds::advance_all(&lifecycle, config, &config.volumes_to_mount()) {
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

    // A network card that was attached later has its tag only in the metadata service.
    if config.kubelet.picks_by_tag() && Snapshot::take(host)?.node_ip().is_err() {
        log_if_failed(Tags::refresh(host, &search.in_a_hurry()));
    }

    start_what_may_run(host);
    Ok(())
}
