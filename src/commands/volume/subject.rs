//! The volume that a command names.

use crate::commands::Context;
use crate::config::{Config, Selector, Volume};
use crate::duration::Wait;
use crate::exit::{Exit, stop};
use crate::identity::{CURRENT, Overrides, Search};
use crate::progress::Progress;
use crate::state::applied_config;
use crate::storage::block::events::Events;
use crate::storage::select::tags::{SECONDS_BETWEEN_ROUNDS, Tags};
use crate::storage::select::{Base, VolumeResolver};
use crate::storage::status::VolumeStatus;
use crate::sys::Host;
use crate::text::{joined, quoted};
use anyhow::{Result, bail};
use std::time::Duration;

/// How long a command looks for the identity, only to learn the tags.
const TAG_SEARCH_LIMIT: Wait = Wait::seconds(5);

/// A volume as it was typed: a name from the config, a volume ID, or `tag:NAME`.
pub struct Subject<'a> {
    pub context: &'a Context,
    /// Where the command line says to ask for tags.
    pub overrides: Overrides,
    pub config: Config,
    /// The config's name for it, or else one made from its ID or tag.
    pub name: String,
    /// Its settings, selected in the way that it was typed.
    pub volume: Volume,
}

impl<'a> Subject<'a> {
    /// The volume as the config's files have it.
    pub fn as_configured(context: &'a Context, typed: &str, overrides: Overrides) -> Result<Self> {
        Self::within(context, typed, overrides, context.config_or_applied()?)
    }

    /// The volume as the config in force has it, which is what a mounted volume follows until the next reboot.
    pub fn as_mounted(context: &'a Context, typed: &str, overrides: Overrides) -> Result<Self> {
        if let Some(config) = applied_config::config_in_force(&context.host)?
            && let Ok(subject) = Self::within(context, typed, overrides.clone(), config)
            && subject.is_declared()
        {
            return Ok(subject);
        }

        Self::as_configured(context, typed, overrides)
    }

    fn within(context: &'a Context, typed: &str, overrides: Overrides, config: Config) -> Result<Self> {
        if let Some(volume) = config.volumes.get(typed).cloned() {
            return Ok(Self { context, overrides, config, name: typed.into(), volume });
        }

        let selector = parse_selector(context, typed, &config)?;
        let resolver = VolumeResolver::gather(&context.host, None);
        let id = resolver.resolve(&selector).ok();
        let declared = config.volumes.iter().find(|(_, volume)| {
            volume.selector == selector || id.as_ref().is_some_and(|id| resolver.leads_to(&volume.selector, id))
        });

        let (name, volume) = match (declared, &selector) {
            (Some((name, volume)), _) => (name.clone(), Volume { selector, ..volume.clone() }),
            (None, Selector::Id(id)) => (id.short().into(), Volume::new(selector)),
            (None, Selector::Local(_)) => ("local".into(), Volume::new(selector)),
            (None, Selector::Tag(tag)) => {
                let plain_tag = tag.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                (format!("tag-{plain_tag}"), Volume::new(selector))
            }
        };
        Ok(Self { context, overrides, config, name, volume })
    }

    pub fn host(&self) -> &'a Host {
        &self.context.host
    }

    pub fn is_declared(&self) -> bool {
        self.config.volumes.contains_key(&self.name)
    }

    /// A resolver with the tags asked for again, unless the volume is named by its ID.
    pub fn resolver(&self) -> VolumeResolver {
        let tags = match self.volume.selector {
            Selector::Tag(_) | Selector::Local(_) => fresh_tags(self.context, &self.config, &self.overrides),
            Selector::Id(_) => Tags::load(self.host()),
        };

        VolumeResolver::with_tags(self.host(), Some(&self.config), tags)
    }

    /// The disks that are mounted under this name, even if its tag has moved since.
    pub fn locate_mounted(&self) -> Result<Base> {
        let host = self.host();

        if let Some(declared) = self.config.volumes.get(&self.name)
            && let Some(status) = VolumeStatus::load(host, &self.name, declared).filter(VolumeStatus::is_mounted)
            && let Some(disk) = status.disk().filter(|disk| disk.is_still_attached(host))
            && let Some(base) = disk.base(host, &VolumeResolver::gather(host, None))
        {
            return Ok(base);
        }
        self.locate(Wait::NONE)
    }

    /// The volume's disks, once they are attached.
    pub fn locate(&self, wait: Wait) -> Result<Base> {
        let host = self.host();
        let selector = &self.volume.selector;
        let events = Events::listen(host);
        let deadline = wait.start();
        let mut progress = Progress::start(format!("waiting for volume {selector}"), wait);

        let mut tags = Tags::load(host);
        let mut tags_expiry = Wait::NONE.start();
        loop {
            if !matches!(selector, Selector::Id(_)) && tags_expiry.has_passed() {
                tags = fresh_tags(self.context, &self.config, &self.overrides);
                tags_expiry = Wait(Duration::from_secs_f64(SECONDS_BETWEEN_ROUNDS)).start();
            }

            let resolver = VolumeResolver::with_tags(host, Some(&self.config), tags.clone());
            match resolver.base_of(host, &self.config.volumes, &self.name, &self.volume) {
                Err(error) if Exit::of(&error) == Exit::NotYet && !deadline.has_passed() => progress.waiting(error),
                result => return result,
            }
            events.wait(deadline.remaining());
        }
    }
}

fn parse_selector(context: &Context, typed: &str, config: &Config) -> Result<Selector> {
    if let Some(tag) = typed.strip_prefix("tag:") {
        return tag
            .parse()
            .map(Selector::Tag)
            .map_err(|why| Exit::BadInput.because(format!("{}: {why}", quoted(typed))));
    }
    let expected = match typed.parse() {
        Ok(id) => return Ok(Selector::Id(id)),
        Err(expected) => expected,
    };

    // The name may well be in a config that did not load.
    context.config()?;
    let names = if config.volumes.is_empty() { "none".into() } else { joined(config.volumes.keys(), ", ") };
    stop!(
        BadInput,
        "no volume is called {}\n{expected}; or tag:NAME; or a name from the config, which has: {names}",
        quoted(typed)
    )
}

/// The tags as the cloud has them now, or as they were saved if it cannot be asked.
pub fn fresh_tags(context: &Context, config: &Config, overrides: &Overrides) -> Tags {
    ask_for_tags(context, config, overrides).unwrap_or_else(|error| {
        log::warn!("{error:#}");
        Tags::load(&context.host)
    })
}

/// Once `boot` has run, this goes through the shared store. Before that, or from named sources, nothing is stored.
fn ask_for_tags(context: &Context, config: &Config, overrides: &Overrides) -> Result<Tags> {
    let host = &context.host;
    let timeout = Some(overrides.timeout.unwrap_or(TAG_SEARCH_LIMIT));
    let search = Search::new(&config.identity, &Overrides { timeout, ..overrides.clone() });

    if CURRENT.exists(host) && !overrides.names_a_source() {
        context.require_root("asking for new tags")?;
        Tags::refresh(host, &search)?;
        return Ok(Tags::load(host));
    }

    let identity = search.run(host)?;
    if let Some(current) = CURRENT.load(host)?
        && current.instance.uuid != identity.instance.uuid
    {
        bail!("ignoring the tags of instance {}, since this is {}", identity.instance.uuid, current.instance.uuid);
    }
    Ok(Tags::look_up(host, &search, &identity))
}
