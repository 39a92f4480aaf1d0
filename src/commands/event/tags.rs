//! Follows the device tags after an attach, since Nova tells of them late.

use super::arrivals::Arrivals;
use super::settle;
use crate::commands::boot::to_be_mounted;
use crate::config::{Config, Selector, Source};
use crate::duration::uptime;
use crate::identity::{CURRENT, Overrides, Search};
use crate::state::applied_config::ACTIVE;
use crate::state::lock::{Lock, LockName};
use crate::storage::select::tags::Tags;
use crate::storage::select::{Names, links};
use crate::storage::status::Attempt;
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use std::time::Duration;

/// Nova saves a tag after the attach and caches its answer for 15 s, in each of its workers.
const TAG_DELAY: f64 = 35.0;
/// While a declared tag is missing. Operators do raise the cache time.
const LONG_TAG_DELAY: f64 = 300.0;

/// One process follows them for all. It looks again after letting go, for an arrival in between.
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
        let Some(config) =
            ACTIVE.load(host)?.filter(|config| config.identity.sources.contains(&Source::MetadataService))
        else {
            return Arrivals::settle_tags(host, since);
        };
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
            return Arrivals::settle_tags(host, since);
        }
        std::thread::sleep(Duration::from_secs(if is_awaited && uptime() < since + 2.0 * TAG_DELAY { 6 } else { 18 }));
    }
    Ok(())
}

fn awaits_a_tag(host: &Host, config: &Config) -> bool {
    let is_unplaced = |name: &str| Attempt::load(host, name).is_none_or(|attempt| !attempt.is_still_attached(host));
    to_be_mounted(config)
        .into_iter()
        .any(|name| matches!(config.volumes[name].selector, Selector::Tag(_)) && is_unplaced(name))
}
