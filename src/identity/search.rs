//! The rule that chooses among the sources of identity.
//!
//! The local sources are read first, since they answer at once. The first of them that has an identity is the
//! fallback, and the sources after it in the list are dropped. The drive and the service, where they come before it,
//! are then asked: briefly if there is a fallback, and until the timeout if there is none.

use super::remote::{self, Patience};
use super::{Identity, Instance, local};
use crate::config::{IdentityConfig, MetaKey, MetadataUrl, Source};
use crate::duration::Wait;
use crate::exit::stop;
use crate::sys::Host;
use crate::sys::firmware::Firmware;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// The bounds on how long the service may be silent before it is sent another request.
const SHORTEST_SILENCE: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// Where to look for the identity, and for how long.
#[derive(Clone, Debug)]
pub struct Search {
    /// The sources, best first.
    pub sources: Vec<Source>,
    /// The addresses of the service. If there are none, the standard ones are used.
    pub urls: Vec<MetadataUrl>,
    /// The config drive. If there is none, it is looked for by its label.
    pub drive: Option<PathBuf>,
    /// How long to wait when there is nothing to fall back on.
    pub timeout: Wait,
    /// Whether retries are booked in /run, beside those of other processes.
    pub shares_pace: bool,
    /// The keys of the server's metadata to keep.
    pub meta_keys: Vec<MetaKey>,
}

/// What the command line says in place of the config.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Each `--metadata-url`.
    pub urls: Vec<MetadataUrl>,
    /// `--config-drive`.
    pub drive: Option<PathBuf>,
    /// `--timeout`.
    pub timeout: Option<Wait>,
}

impl Overrides {
    /// Whether a drive or an address of the service is named.
    pub fn names_a_source(&self) -> bool {
        self.drive.is_some() || !self.urls.is_empty()
    }
}

/// What comes of going through the list of sources without waiting for any.
#[derive(Default)]
struct LocalPass {
    /// The identity from the first local source that has one.
    fallback: Option<Identity>,
    /// The drive and the service, where they come before that source.
    remote_sources: Vec<Source>,
    /// A line for each local source that has no identity.
    misses: Vec<String>,
}

impl Search {
    /// The search that the config describes, as changed by the command line.
    pub fn new(config: &IdentityConfig, overrides: &Overrides) -> Self {
        let urls = if overrides.urls.is_empty() { &config.metadata_urls } else { &overrides.urls };

        Self {
            sources: sources_in_order(config, overrides),
            urls: urls.clone(),
            drive: overrides.drive.clone(),
            timeout: overrides.timeout.unwrap_or(config.timeout),
            shares_pace: false,
            meta_keys: config.meta.clone(),
        }
    }

    /// Finds the identity. If there is none in time, the error is `NotYet` and tells what each source said.
    pub fn run(&self, host: &Host) -> Result<Identity> {
        let mut identity = self.ask_sources(host)?;

        identity.instance.keep_meta(&self.meta_keys);
        Ok(identity)
    }

    fn ask_sources(&self, host: &Host) -> Result<Identity> {
        let firmware = Firmware::read(host);
        let pass = self.read_local_sources(host, &firmware);

        let patience = if pass.fallback.is_some() { Patience::Brief } else { Patience::Full };
        let proof = local::proven_uuid(host, &firmware);
        let answers = match remote::ask(host, self, pass.remote_sources, proof.as_ref(), patience) {
            Ok(identity) => return Ok(identity),
            Err(answers) => answers,
        };

        if let Some(identity) = pass.fallback {
            if !answers.is_empty() {
                let said = answers.lines().join("\n");
                log::info!("using {}, since no earlier source gave an identity\n{said}", identity.describe_source());
            }
            return Ok(identity);
        }

        let said = [answers.lines(), pass.misses].concat().join("\n");
        if answers.are_all_permanent() {
            stop!(NotYet, "no source gave a usable identity\n{said}");
        }
        stop!(NotYet, "found no identity within {}\n{said}", self.timeout)
    }

    /// Sends one round of requests to the service, for what may have changed since the identity was found.
    pub fn ask_service_once(&self, host: &Host) -> Option<Instance> {
        let mut sources = self.sources.clone();
        sources.retain(|&source| source == Source::MetadataService);

        let proof = Firmware::read(host).proved_uuid;
        let identity = remote::ask(host, self, sources, proof.as_ref(), Patience::Once).ok()?;
        Some(identity.instance)
    }

    /// The same search for a caller that keeps a mount waiting, and can do without a slow service's answer.
    pub fn in_a_hurry(&self) -> Self {
        Self { timeout: Wait(self.silence_limit()), ..self.clone() }
    }

    /// How long the service may be silent before it is asked again. Half the timeout leaves room for a second try.
    pub(super) fn silence_limit(&self) -> Duration {
        (self.timeout.0 / 2).clamp(SHORTEST_SILENCE, LONGEST_SILENCE)
    }

    /// Goes through the sources up to the first local one that has an identity.
    fn read_local_sources(&self, host: &Host, firmware: &Firmware) -> LocalPass {
        let mut pass = LocalPass::default();

        for &source in &self.sources {
            let result = match source {
                Source::Saved => local::saved(host, firmware),
                Source::Dmi => local::dmi(firmware),
                Source::ConfigDrive | Source::MetadataService => {
                    pass.remote_sources.push(source);
                    continue;
                }
            };

            match result {
                Ok(identity) => {
                    log::debug!("{} will do if no earlier source answers", identity.describe_source());
                    pass.fallback = Some(identity);
                    break;
                }
                Err(reason) => pass.misses.push(format!("{source}: {reason}")),
            }
        }

        pass
    }
}

/// The sources to use. Those named on the command line come first, and then only the config's local ones follow.
fn sources_in_order(config: &IdentityConfig, overrides: &Overrides) -> Vec<Source> {
    let mut sources = Vec::new();
    if overrides.drive.is_some() {
        sources.push(Source::ConfigDrive);
    }
    if !overrides.urls.is_empty() {
        sources.push(Source::MetadataService);
    }

    for &source in &config.sources {
        let is_local = matches!(source, Source::Saved | Source::Dmi);
        let is_wanted = is_local || !overrides.names_a_source();

        if is_wanted && !sources.contains(&source) {
            sources.push(source);
        }
    }

    sources
}
