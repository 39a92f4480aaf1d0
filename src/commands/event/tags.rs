//! Follows the device tags after an attach, since Nova tells of them late.

use super::arrivals::Arrivals;
use super::settle;
use crate::config::{Config, Selector, Source};
use crate::duration::uptime;
use crate::identity::{CURRENT, Overrides, Search};
use crate::reason::Class;
use crate::state::applied_config;
use crate::state::lock::{Lock, LockName};
use crate::storage::select::links;
use crate::storage::select::tags::Tags;
use crate::storage::status::VolumeStatus;
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::time::Duration;

/// How late a tag can be, in seconds. Nova saves it after the attach, and each of its workers caches answers for 15 s.
const TAG_DELAY: f64 = 35.0;
/// The same while a declared tag is missing. Operators do raise the cache time.
const LONG_TAG_DELAY: f64 = 300.0;

/// Asks for tags until none is due. One process does that for all, and looks again after it has let go of the lock,
/// for an arrival in between.
pub fn follow(host: &Host) -> Result<()> {
    while CURRENT.exists(host) && Arrivals::load(host).tag_due_since.is_some() {
        let Some(_follower) = Lock::if_free(host, LockName::TagFollower)? else { break };
        ask_until_settled(host)?;
    }
    Ok(())
}

/// Asks the service until an answer is recent enough to know of the last volume that came.
fn ask_until_settled(host: &Host) -> Result<()> {
    while let Some(since) = Arrivals::load(host).tag_due_since {
        let config = match applied_config::config_in_force(host)? {
            Some(config) if config.identity.sources.contains(&Source::MetadataService) => config,
            _ => return Arrivals::settle_tags(host, since),
        };

        let before = Tags::load(host);
        let asked = Tags::refresh(host, &Search::new(&config.identity, &Overrides::default()))?;
        let tags = Tags::load(host);
        let have_changed = tags != before;
        let outdated = links::refresh(&mut Writer::new(host, RunMode::Act), Some(&config), tags, None)?;
        if have_changed || !outdated.is_empty() {
            settle(host)?;
        }

        // A declared volume outwaits an outage of any length. A mere link does not.
        let is_awaited = awaits_a_tag(host, &config);
        let delay = if is_awaited { LONG_TAG_DELAY } else { TAG_DELAY };
        let is_answered = asked.answered_at.is_some_and(|at| at >= since + delay);
        if is_answered || !is_awaited && uptime() >= since + 3.0 * TAG_DELAY {
            log::debug!("no more tags are to come");
            return Arrivals::settle_tags(host, since);
        }

        let is_likely_soon = is_awaited && uptime() < since + 2.0 * TAG_DELAY;
        host.sleep(Duration::from_secs(if is_likely_soon { 6 } else { 18 }));
    }
    Ok(())
}

/// Whether a volume that is declared by its tag has no disk yet, or only one that was refused.
fn awaits_a_tag(host: &Host, config: &Config) -> bool {
    for name in config.volumes_to_mount() {
        let volume = &config.volumes[name];
        let has_its_disk = VolumeStatus::load(host, name, volume).is_some_and(|status| {
            status.class() != Some(Class::Refused) && status.disk().is_some_and(|disk| disk.is_still_attached(host))
        });

        if matches!(volume.selector, Selector::Tag(_)) && !has_its_disk {
            return true;
        }
    }
    false
}
