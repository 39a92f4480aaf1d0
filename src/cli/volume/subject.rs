//! The volume that a command names.

use crate::cli::Context;
use crate::cli::args::{Named, Sources};
use crate::config::{Config, Selector, Volume};
use crate::duration::{Reminder, Wait};
use crate::exit::{Exit, stop};
use crate::identity::{CURRENT, Overrides, Search};
use crate::state::applied_config::ACTIVE;
use crate::storage::block::Disk;
use crate::storage::block::events::Events;
use crate::storage::select::tags::{SECONDS_BETWEEN_ROUNDS, Tags};
use crate::storage::select::{Attached, Names};
use crate::storage::status::{Attempt, Outcome};
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use crate::text::{joined, quoted};
use anyhow::{Result, bail};

pub struct Subject<'a> {
    context: &'a Context,
    sources: &'a Sources,
    pub config: Config,
    /// The config's name for it, else the start of its ID.
    pub name: String,
    /// Its settings, selected the way that it was named.
    pub volume: Volume,
}

impl<'a> Subject<'a> {
    pub fn as_configured(context: &'a Context, named: &'a Named) -> Result<Self> {
        Self::within(context, named, context.config_or_plan()?)
    }

    /// By the plan in force, which is what a mounted volume follows until the next reboot.
    pub fn as_mounted(context: &'a Context, named: &'a Named) -> Result<Self> {
        let planned = ACTIVE.load(&context.host)?.and_then(|plan| Self::within(context, named, plan).ok());
        planned.filter(Self::is_declared).map_or_else(|| Self::as_configured(context, named), Ok)
    }

    fn within(context: &'a Context, named: &'a Named, config: Config) -> Result<Self> {
        let typed = &named.volume;
        let selector = match (config.volumes.get(typed), typed.strip_prefix("tag:"), typed.parse()) {
            (Some(volume), ..) => {
                return Ok(Self {
                    context,
                    sources: &named.sources,
                    name: typed.clone(),
                    volume: volume.clone(),
                    config,
                });
            }
            (_, Some(tag), _) => {
                Selector::Tag(tag.parse().map_err(|why| Exit::BadInput.because(format!("{}: {why}", quoted(typed))))?)
            }
            (_, _, Ok(id)) => Selector::Id(id),
            (_, _, Err(expected)) => {
                // The name may well be in a config that did not load.
                context.config()?;
                let names = if config.volumes.is_empty() { "none".into() } else { joined(config.volumes.keys(), ", ") };
                stop!(
                    BadInput,
                    "no volume is called {}\n{expected}; or tag:NAME; or a name from the config, which has: {names}",
                    quoted(typed)
                )
            }
        };
        let names = Names::gather(&context.host, None);
        let is_same = |volume: &Volume| {
            volume.selector == selector
                || matches!((names.resolve(&volume.selector), names.resolve(&selector)), (Ok(one), Ok(two)) if one.matches(&two))
        };
        let (name, volume) = match (config.volumes.iter().find(|(_, volume)| is_same(volume)), &selector) {
            (Some((name, volume)), _) => (name.clone(), Volume { selector, ..volume.clone() }),
            (None, Selector::Id(id)) => (id.short().into(), Volume::new(selector)),
            (None, Selector::Tag(tag)) => (
                format!("tag-{}", tag.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-")),
                Volume::new(selector),
            ),
        };
        Ok(Self { context, sources: &named.sources, config, name, volume })
    }

    pub fn is_declared(&self) -> bool {
        self.config.volumes.contains_key(&self.name)
    }

    pub fn search(&self) -> Search {
        Search::new(&self.config.identity, &self.sources.overrides())
    }

    /// With the tags asked for again, if it is named by one.
    pub fn names(&self) -> Names {
        let tags = match self.volume.selector {
            Selector::Tag(_) => fresh_tags(self.context, &self.config, self.sources),
            Selector::Id(_) => Tags::load(&self.context.host),
        };
        Names::with_tags(&self.context.host, Some(&self.config), tags)
    }

    /// The disk that is mounted under this name, even if its tag has moved since.
    pub fn locate_mounted(&self) -> Result<Attached> {
        let host = &self.context.host;
        let mounted = Attempt::load(host, &self.name)
            .filter(|attempt| attempt.outcome == Outcome::Mounted && attempt.is_still_attached(host));
        let attached = mounted
            .map(|attempt| Disk::read(host, attempt.block()))
            .and_then(|disk| Some(Attached { id: Names::gather(host, None).ids.identify(&disk.serial)?, disk }));
        attached.map_or_else(|| self.locate(Wait::NONE), Ok)
    }

    pub fn locate(&self, wait: Wait) -> Result<Attached> {
        let (host, selector) = (&self.context.host, &self.volume.selector);
        let (events, deadline, mut reminder) = (Events::listen(host), wait.start(), Reminder::new());
        let (mut tags, mut tags_expire) = (Tags::load(host), Wait::NONE.start());
        loop {
            if matches!(selector, Selector::Tag(_)) && tags_expire.has_passed() {
                tags = fresh_tags(self.context, &self.config, self.sources);
                tags_expire = Wait(std::time::Duration::from_secs_f64(SECONDS_BETWEEN_ROUNDS)).start();
            }
            match Names::with_tags(host, Some(&self.config), tags.clone()).locate(host, selector) {
                Err(error) if Exit::of(&error) == Exit::NotYet && !deadline.has_passed() => {
                    if reminder.is_due() {
                        log::info!("waiting for volume {selector} (limit: {wait})");
                    }
                    events.wait(deadline.remaining());
                }
                result => return result,
            }
        }
    }
}

/// Through the shared store once `boot` has run. Before that, or from named sources, for this command alone.
pub fn fresh_tags(context: &Context, config: &Config, sources: &Sources) -> Tags {
    let (host, overrides): (&Host, Overrides) = (&context.host, sources.overrides());
    let names_a_source = overrides.names_a_source();
    let search = Search::new(
        &config.identity,
        &Overrides { timeout: overrides.timeout.or(Some(Wait::seconds(5))), ..overrides },
    );
    let fetched = if CURRENT.exists(host) && !names_a_source {
        context
            .require_root("asking for new tags")
            .and_then(|()| Tags::refresh(host, &search))
            .map(|_| Tags::load(host))
    } else {
        search.run(host).and_then(|identity| match (CURRENT.load(host)?, &identity.instance.uuid) {
            (Some(current), other) if current.instance.uuid != *other => {
                bail!("ignoring the tags of instance {other}, since this is {}", current.instance.uuid)
            }
            _ => Tags::learn(&mut Writer::new(host, RunMode::DryRun), &identity),
        })
    };
    fetched.inspect_err(|error| log::warn!("{error:#}")).unwrap_or_else(|_| Tags::load(host))
}
